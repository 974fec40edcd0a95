# Plans for the examples' configs, with the real provider and the real CLI. Nothing calls AWS.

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

variables {
  alarm_emails = ["on-call@example.com"]
}

run "msk_with_defaults" {
  command = plan

  variables {
    config_file = "examples/msk/frazil.toml"
  }

  assert {
    condition = alltrue([
      for mapping in [aws_lambda_event_source_mapping.topic["taxi.raw_trips"]] : alltrue([
        mapping.enabled,
        mapping.event_source_arn == local.kafka.cluster_arn,
        mapping.topics == toset(["taxi.raw_trips"]),
        mapping.starting_position == "TRIM_HORIZON",
        mapping.batch_size == 10000,
        mapping.maximum_batching_window_in_seconds == 20,
        mapping.amazon_managed_kafka_event_source_config[0].consumer_group_id == "frazil.lambda.taxi.raw_trips",
        mapping.metrics_config[0].metrics == toset(["EventCount"]),
      ])
    ])
    error_message = "The mapping lacks a safe default."
  }
  assert {
    condition = alltrue([
      for mapping in aws_lambda_event_source_mapping.topic : alltrue([
        length(mapping.destination_config) == 0,
        length(mapping.filter_criteria) == 0,
        length(mapping.provisioned_poller_config) == 0,
        length(mapping.source_access_configuration) == 0,
        length(mapping.amazon_managed_kafka_event_source_config[0].schema_registry_config) == 0,
        mapping.function_response_types == null,
        mapping.bisect_batch_on_function_error == null,
      ])
    ])
    error_message = "The mapping has a setting that it should leave unset."
  }
  assert {
    condition = toset(flatten([
      for policy in concat(values(aws_iam_role_policy.function)[*].policy, values(aws_iam_policy.pipelines)[*].policy, [aws_iam_role_policy.schedule.policy]) :
      [for statement in jsondecode(policy).Statement : statement.Action if statement.Effect == "Allow" && contains(statement.Resource, "*")]
      ])) == toset([
      "ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeNetworkInterfaces",
      "ec2:DescribeSecurityGroups", "ec2:DescribeSubnets", "ec2:DescribeVpcs", "kafka:GetBootstrapBrokers",
    ])
    error_message = "A policy has a wildcard where AWS allows a resource."
  }
  assert {
    condition = alltrue([
      for arn in ["topic/events/0b1c2d3e-4f50-4617-8293-a4b5c6d7e8f9-2/taxi.raw_trips", "group/events/0b1c2d3e-4f50-4617-8293-a4b5c6d7e8f9-2/frazil.lambda.taxi.raw_trips"] :
      strcontains(aws_iam_policy.pipelines["ingest-0"].policy, "\"arn:aws:kafka:us-east-1:111122223333:${arn}\"")
    ])
    error_message = "Ingest may not read its topic as its group."
  }
  assert {
    condition     = aws_dynamodb_table.ledger.deletion_protection_enabled && aws_dynamodb_table.ledger.point_in_time_recovery[0].enabled
    error_message = "The ledger is unprotected."
  }
  assert {
    condition     = alltrue([for function in aws_lambda_function.function : function.architectures[0] == "arm64"]) && aws_lambda_function.function["commit"].timeout == 840
    error_message = "The functions' defaults have changed."
  }
  assert {
    condition = toset([for alarm in aws_cloudwatch_metric_alarm.this : regex("Runbook: docs/runbook.md#(.*)$", alarm.alarm_description)[0]]) == toset([
      "lag", "oldest-pending", "commit-heartbeat", "maintenance-heartbeat", "dropped-events", "large-hole",
      "dead-letters", "rescued-values", "errors", "stopped", "paused",
    ])
    error_message = "An alarm is missing."
  }
  assert {
    condition = alltrue([
      for alarm in aws_cloudwatch_metric_alarm.this :
      alarm.treat_missing_data == "breaching" && alarm.comparison_operator == "LessThanThreshold" if endswith(alarm.metric_name, "Heartbeat")
    ])
    error_message = "A heartbeat alarm would stay quiet when its function never runs."
  }
}

run "without_mapping_metrics" {
  command = plan

  variables {
    config_file     = "examples/msk/frazil.toml"
    mapping_metrics = false
    failure_bucket  = { arn = "arn:aws:s3:::failures" }
  }

  assert {
    condition     = length(aws_lambda_event_source_mapping.topic["taxi.raw_trips"].metrics_config) == 0
    error_message = "The mapping still asks for metrics."
  }
  assert {
    condition     = toset([for alarm in aws_cloudwatch_metric_alarm.this : alarm.metric_name if alarm.namespace == "AWS/Lambda"]) == toset(["OffsetLag", "Errors"])
    error_message = "Of the alarms on Lambda's metrics, exactly those on lag and errors must stay."
  }
}

run "msk_without_a_login" {
  command = plan

  variables {
    config_file = "tests/no_login.toml"
  }

  assert {
    condition     = strcontains(aws_iam_role_policy.function["ingest"].policy, "kafka-cluster:Connect") && strcontains(aws_iam_policy.pipelines["ingest-0"].policy, "kafka-cluster:ReadData")
    error_message = "The poller would be refused by a cluster that also offers IAM."
  }
}

run "self_managed" {
  command = plan

  variables {
    config_file      = "examples/self-managed/frazil.toml"
    kafka_network    = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
    function_network = { subnet_ids = ["subnet-2"], security_group_ids = ["sg-2"] }
    lake_formation   = { data_location_arns = ["arn:aws:s3:::lake"] }
    alarm_thresholds = { watermark_seconds = 3600 }
  }

  assert {
    condition = { for access in aws_lambda_event_source_mapping.topic["orders"].source_access_configuration : access.type => access.uri } == {
      SASL_SCRAM_256_AUTH        = local.kafka.credentials_secret_arn
      SERVER_ROOT_CA_CERTIFICATE = local.kafka.root_ca_secret_arn
      VPC_SUBNET                 = "subnet:subnet-1"
      VPC_SECURITY_GROUP         = "security_group:sg-1"
    }
    error_message = "The poller cannot reach the cluster."
  }
  assert {
    condition     = aws_lambda_event_source_mapping.topic["orders"].self_managed_event_source[0].endpoints.KAFKA_BOOTSTRAP_SERVERS == "kafka-1.internal:9093,kafka-2.internal:9093"
    error_message = "The brokers are wrong."
  }
  assert {
    condition     = aws_lambda_event_source_mapping.topic["orders"].maximum_batching_window_in_seconds < 10
    error_message = "The window alone uses up the freshness."
  }
  assert {
    condition     = aws_lambda_event_source_mapping.topic["clicks"].starting_position == "AT_TIMESTAMP" && timecmp(aws_lambda_event_source_mapping.topic["clicks"].starting_position_timestamp, "2026-01-01T00:00:00Z") == 0
    error_message = "`start` is ignored."
  }
  assert {
    condition     = !aws_lambda_event_source_mapping.topic["returns"].enabled && aws_scheduler_schedule.pipeline["commit-${local.slugs["returns (on hold)"]}"].state == "ENABLED"
    error_message = "A paused pipeline must stop reading, and go on committing."
  }
  assert {
    condition = toset([
      for alarm in aws_cloudwatch_metric_alarm.this : alarm.dimensions.Pipeline
      if alarm.metric_name == "WatermarkAgeSeconds" && alarm.threshold == 3600 && alarm.comparison_operator == "GreaterThanThreshold"
    ]) == toset(["shop.orders", "shop.clicks"])
    error_message = "Each pipeline that is not paused needs an alarm on its watermark."
  }
  assert {
    condition = toset([
      for alarm in aws_cloudwatch_metric_alarm.this : split(":", alarm.alarm_description)[0]
      if alarm.metric_name == "PolledEventCount" && alarm.statistic == "SampleCount" && alarm.treat_missing_data == "breaching" && alarm.comparison_operator == "LessThanThreshold"
    ]) == toset(["orders", "clicks"])
    error_message = "Each topic that is not paused needs an alarm that starts when its poller reports nothing."
  }
  assert {
    condition = length(aws_scheduler_schedule.pipeline) == 6 && alltrue([
      for schedule in aws_scheduler_schedule.pipeline :
      contains(keys(local.pipelines), jsondecode(schedule.target[0].input).pipeline) && schedule.target[0].retry_policy[0].maximum_retry_attempts == 0
    ])
    error_message = "Each pipeline needs two schedules of its own, without retries."
  }
  assert {
    condition     = alltrue([for config in aws_lambda_function_event_invoke_config.scheduled : config.maximum_retry_attempts == 0 && config.maximum_event_age_in_seconds == 60])
    error_message = "Ticks can queue up."
  }
  assert {
    condition     = [for function, policy in aws_iam_role_policy.function : function if strcontains(policy.policy, local.kafka.credentials_secret_arn)] == ["ingest"]
    error_message = "Only ingest's role may read Kafka's credentials."
  }
  assert {
    condition     = length(aws_lakeformation_permissions.tables) == 3 && length(aws_lakeformation_permissions.location) == 3
    error_message = "A role lacks its Lake Formation grants."
  }
}

run "s3_tables" {
  command = plan

  variables {
    config_file         = "examples/s3tables/frazil.toml"
    kms_key_arn         = "arn:aws:kms:us-east-1:111122223333:key/own"
    secret_kms_key_arns = ["arn:aws:kms:us-east-1:111122223333:key/secret"]
    provisioned_pollers = { maximum = 6 }
  }

  assert {
    condition     = one(aws_lambda_event_source_mapping.topic["taxi.raw_trips"].source_access_configuration).type == "SASL_SCRAM_512_AUTH"
    error_message = "The mapping does not use SCRAM."
  }
  assert {
    condition     = aws_lambda_event_source_mapping.topic["taxi.raw_trips"].provisioned_poller_config[0].maximum_pollers == 6
    error_message = "The pollers are not provisioned."
  }
  assert {
    condition = alltrue([
      for arn in concat(
        [aws_dynamodb_table.ledger.server_side_encryption[0].kms_key_arn, aws_s3_object.config.kms_key_id],
        values(aws_cloudwatch_log_group.function)[*].kms_key_id,
        values(aws_lambda_function.function)[*].kms_key_arn,
      ) : arn == var.kms_key_arn
    ])
    error_message = "Something is not under the key."
  }
  assert {
    condition     = [for function, policy in aws_iam_role_policy.function : function if strcontains(policy.policy, "key/secret")] == ["ingest"]
    error_message = "Only a function that reads a secret may use the secrets' keys."
  }
  assert {
    condition     = length(aws_iam_policy.pipelines) == 0 && strcontains(aws_iam_role_policy.function["commit"].policy, "s3tables:UpdateTableMetadataLocation")
    error_message = "S3 Tables needs its own actions, and none of S3's or Glue's."
  }
}

run "refuses_msk_scram_without_the_key_of_its_secret" {
  command = plan

  variables {
    config_file = "examples/s3tables/frazil.toml"
  }

  expect_failures = [terraform_data.checks]
}

run "warns_of_alarms_that_tell_no_one" {
  command = plan

  variables {
    config_file  = "examples/msk/frazil.toml"
    alarm_emails = []
  }

  expect_failures = [check.alarms_tell_someone]
}
