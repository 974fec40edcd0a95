# MSK with IAM authentication, into Glue tables.

provider "aws" {}

variable "alarm_emails" {
  type    = set(string)
  default = []
}

module "frazil" {
  source       = "../.."
  config_file  = "${path.module}/frazil.toml"
  alarm_emails = var.alarm_emails
}

output "frazil" {
  value = module.frazil
}
