# A self-managed cluster in a VPC, with SCRAM and a private certificate authority.

provider "aws" {}

variable "subnet_ids" {
  type = list(string)
}

variable "security_group_ids" {
  type = list(string)
}

variable "alarm_emails" {
  type    = set(string)
  default = []
}

module "frazil" {
  source       = "../.."
  config_file  = "${path.module}/frazil.toml"
  alarm_emails = var.alarm_emails

  # Lambda, STS and Secrets Manager must be reachable from here, by NAT or VPC endpoints.
  kafka_network = {
    subnet_ids         = var.subnet_ids
    security_group_ids = var.security_group_ids
  }
}

output "frazil" {
  value = module.frazil
}
