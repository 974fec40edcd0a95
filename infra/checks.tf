# Refuses, at plan time, what would lose records or could not run. The CLI checks the config itself.

locals {
  missing_environment = setsubtract(local.config.environment, try(nonsensitive(keys(var.environment)), []))
}

resource "terraform_data" "checks" {
  lifecycle {
    precondition {
      condition     = local.registry.through_lambda == null || var.failure_bucket != null
      error_message = "Lambda's schema registry integration drops records that it cannot decode. Set failure_bucket, or let Frazil read the registry itself."
    }
    precondition {
      condition     = local.registry.through_lambda == null || var.provisioned_pollers != null
      error_message = "Lambda's schema registry integration needs provisioned_pollers."
    }
    precondition {
      condition     = length(local.missing_environment) == 0
      error_message = "The config refers to environment variables that `environment` lacks: ${join(", ", local.missing_environment)}."
    }
    precondition {
      condition     = !local.is_msk || local.kafka.auth != "scram-sha-512" || length(var.secret_kms_key_arns) > 0
      error_message = "An MSK SCRAM secret always has a customer-managed key. Put its ARN in secret_kms_key_arns."
    }
    precondition {
      condition     = !local.is_msk || var.kafka_network == null
      error_message = "MSK's pollers use the cluster's own subnets and security groups. Remove kafka_network."
    }
    precondition {
      condition     = length(local.table_locations) > 0 || local.uses_s3_tables || local.catalog.vended_credentials
      error_message = "The catalog decides where tables go, and vends no credentials. Name its folder in additional_table_locations."
    }
    precondition {
      condition     = alltrue([for policies in local.pipeline_policies : length(policies) + length(var.additional_policy_arns) <= 10])
      error_message = "The tables and topics do not fit in the ten policies that IAM allows a role. Split the pipelines between two configs, each with its own ledger."
    }
  }
}
