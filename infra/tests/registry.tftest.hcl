# Lambda's own registry integration, with mTLS, Glue's REST endpoint and routed tables.
# Each refusal differs from the first run by one variable.

provider "aws" {
  region                      = "us-east-1"
  access_key                  = "test"
  secret_key                  = "test"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}

override_data {
  target = data.aws_caller_identity.current
  values = { account_id = "111122223333" }
}

override_data {
  target = data.external.config
  values = {
    result = {
      json = <<-JSON
        {
          "name": "frazil", "bundle": "{}", "config_hash": "0123456789ab",
          "catalog": {"type": "rest", "catalog_id": null, "table_bucket_arn": null, "sigv4_service": "glue",
                      "vended_credentials": false, "maintains_tables": false},
          "secret_arns": ["arn:aws:secretsmanager:us-east-1:111122223333:secret:catalog-AbCdEf"],
          "ingest_secret_arns": ["arn:aws:secretsmanager:us-east-1:111122223333:secret:ingest-AbCdEf"],
          "environment": ["TOKEN"],
          "schema_registry": {"type": "confluent", "uri": "https://registry.internal", "through_lambda": "JSON",
                              "credentials_secret_arn": "arn:aws:secretsmanager:us-east-1:111122223333:secret:registry-AbCdEf",
                              "root_ca_secret_arn": null},
          "kafka": {"cluster_arn": null, "bootstrap_servers": ["kafka.internal:9094"], "auth": "mtls",
                    "credentials_secret_arn": "arn:aws:secretsmanager:us-east-1:111122223333:secret:client-AbCdEf",
                    "root_ca_secret_arn": null},
          "topics": {"events": {"consumer_group": "frazil.lambda.events", "starting_position": "TRIM_HORIZON",
                                "starting_timestamp": null, "batch_window_seconds": 20, "enabled": true,
                                "lambda_validates": ["KEY", "VALUE"]}},
          "pipelines": {"events": {"topic": "events", "freshness_seconds": 120, "commit_every_minutes": 1,
                                   "commit_event": "{}", "compact_event": "{}", "paused": false,
                                   "upserts": false, "derives": false,
                                   "tables": [{"namespace": "bronze", "name": "events_*", "location": null}]}}
        }
      JSON
    }
  }
}

variables {
  config_file                = "unused.toml"
  environment                = { TOKEN = "test" }
  additional_table_locations = ["s3://lake/rest/"]
  failure_bucket             = { arn = "arn:aws:s3:::failures" }
  provisioned_pollers        = {}
  alarm_actions              = ["arn:aws:sns:us-east-1:111122223333:on-call"]
}

run "registry_through_lambda" {
  command = plan

  assert {
    condition = alltrue([
      for registry in [one(aws_lambda_event_source_mapping.topic["events"].self_managed_kafka_event_source_config[0].schema_registry_config)] : alltrue([
        registry.schema_registry_uri == "https://registry.internal",
        registry.event_record_format == "JSON",
        toset(registry.schema_validation_config[*].attribute) == toset(["KEY", "VALUE"]),
        one(registry.access_config).type == "BASIC_AUTH",
      ])
    ])
    error_message = "The mapping does not use the registry."
  }
  assert {
    condition     = aws_lambda_event_source_mapping.topic["events"].destination_config[0].on_failure[0].destination_arn == "arn:aws:s3:::failures"
    error_message = "Records that fail to decode have nowhere to go."
  }
  assert {
    condition     = contains(values(aws_cloudwatch_metric_alarm.this)[*].metric_name, "OnFailureDestinationDeliveredEventCount")
    error_message = "No one is told of diverted records."
  }
  assert {
    condition     = one(aws_lambda_event_source_mapping.topic["events"].source_access_configuration).type == "CLIENT_CERTIFICATE_TLS_AUTH"
    error_message = "The mapping does not use mTLS."
  }
  assert {
    condition     = alltrue([for text in ["secret:registry-", "secret:ingest-", "secret:client-", "secret:catalog-", "failures/*"] : strcontains(aws_iam_role_policy.function["ingest"].policy, text)])
    error_message = "Ingest's role lacks a secret or the failure bucket."
  }
  assert {
    condition = alltrue([
      for function in ["commit", "compact"] :
      flatten(regexall("secret:(\\w+)-", aws_iam_role_policy.function[function].policy)) == ["catalog"]
    ])
    error_message = "Commit and compact must read the catalog's secret, and neither the registry's nor Kafka's."
  }
  assert {
    condition     = alltrue([for text in [":table/bronze/events_*", ":::lake/rest/*", "glue:GetCatalog"] : strcontains(aws_iam_policy.pipelines["commit-0"].policy, text)])
    error_message = "Commit cannot reach the routed tables."
  }
  assert {
    condition = !contains(flatten([
      for policy in concat(values(aws_iam_role_policy.function)[*].policy, values(aws_iam_policy.pipelines)[*].policy) :
      jsondecode(policy).Statement[*].Resource
    ]), "*")
    error_message = "Outside a VPC, no action needs a wildcard."
  }
}

run "refuses_it_without_a_failure_bucket" {
  command = plan

  variables {
    failure_bucket = null
  }

  expect_failures = [terraform_data.checks]
}

run "refuses_a_destination_that_keeps_no_records" {
  command = plan

  variables {
    failure_bucket = { arn = "arn:aws:sqs:us-east-1:111122223333:failures" }
  }

  expect_failures = [var.failure_bucket]
}

run "refuses_a_missing_environment_variable" {
  command = plan

  variables {
    environment = {}
  }

  expect_failures = [terraform_data.checks]
}
