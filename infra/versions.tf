terraform {
  required_version = ">= 1.8"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
    external = {
      source  = "hashicorp/external"
      version = "~> 2.3"
    }
  }
}
