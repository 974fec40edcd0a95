# MSK with SCRAM, into S3 Tables, with provisioned pollers and a key of your own.

provider "aws" {}

variable "kms_key_arn" {
  description = "For what the module creates."
  type        = string
}

variable "secret_kms_key_arn" {
  description = "The key of the SCRAM secret."
  type        = string
}

variable "alarm_emails" {
  type    = set(string)
  default = []
}

module "frazil" {
  source              = "../.."
  config_file         = "${path.module}/frazil.toml"
  alarm_emails        = var.alarm_emails
  kms_key_arn         = var.kms_key_arn
  secret_kms_key_arns = [var.secret_kms_key_arn]
  provisioned_pollers = { minimum = 1, maximum = 6 }
}

output "frazil" {
  value = module.frazil
}
