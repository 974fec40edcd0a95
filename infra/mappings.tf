# One event source mapping for each topic. What is left unset matters as much: retries are
# unlimited, and there are no filters, partial responses or bisecting. See docs/lambda.md.

locals {
  mapped_topics = { for name, topic in local.topics : name => topic if var.create_mappings }

  credential_types = {
    "plain"         = "BASIC_AUTH"
    "scram-sha-256" = "SASL_SCRAM_256_AUTH"
    "scram-sha-512" = "SASL_SCRAM_512_AUTH"
    "mtls"          = "CLIENT_CERTIFICATE_TLS_AUTH"
  }
  kafka_secrets = concat(
    [
      for arn in local.kafka.credentials_secret_arn[*] : { type = local.credential_types[local.kafka.auth], uri = arn }
      if contains(keys(local.credential_types), local.kafka.auth)
    ],
    # Lambda takes no root certificate for MSK.
    [for arn in local.kafka.root_ca_secret_arn[*] : { type = "SERVER_ROOT_CA_CERTIFICATE", uri = arn } if !local.is_msk],
  )
  kafka_network = flatten([
    for network in var.kafka_network[*] : [
      [for id in network.subnet_ids : { type = "VPC_SUBNET", uri = "subnet:${id}" }],
      [for id in network.security_group_ids : { type = "VPC_SECURITY_GROUP", uri = "security_group:${id}" }],
    ]
  ])
  registry_secrets = {
    for type, arn in {
      BASIC_AUTH                 = local.registry.credentials_secret_arn
      SERVER_ROOT_CA_CERTIFICATE = local.registry.root_ca_secret_arn
    } : type => arn if arn != null && local.registry.through_lambda != null
  }
}

resource "aws_lambda_event_source_mapping" "topic" {
  for_each = local.mapped_topics

  function_name                      = aws_lambda_function.function["ingest"].arn
  event_source_arn                   = local.kafka.cluster_arn
  topics                             = [each.key]
  enabled                            = each.value.enabled
  starting_position                  = each.value.starting_position
  starting_position_timestamp        = each.value.starting_timestamp
  batch_size                         = 10000
  maximum_batching_window_in_seconds = each.value.batch_window_seconds
  tags                               = var.tags

  dynamic "metrics_config" {
    for_each = var.mapping_metrics ? [1] : []
    content {
      metrics = ["EventCount"]
    }
  }

  dynamic "self_managed_event_source" {
    for_each = local.is_msk ? [] : [1]
    content {
      endpoints = { KAFKA_BOOTSTRAP_SERVERS = join(",", sort(local.kafka.bootstrap_servers)) }
    }
  }

  dynamic "source_access_configuration" {
    for_each = concat(local.kafka_secrets, local.kafka_network)
    content {
      type = source_access_configuration.value.type
      uri  = source_access_configuration.value.uri
    }
  }

  # The provider has two names for this block, and the two must stay alike.
  dynamic "amazon_managed_kafka_event_source_config" {
    for_each = local.is_msk ? [1] : []
    content {
      consumer_group_id = each.value.consumer_group

      dynamic "schema_registry_config" {
        for_each = length(each.value.lambda_validates) > 0 ? [1] : []
        content {
          schema_registry_uri = local.registry.uri
          event_record_format = local.registry.through_lambda

          dynamic "access_config" {
            for_each = local.registry_secrets
            content {
              type = access_config.key
              uri  = access_config.value
            }
          }
          dynamic "schema_validation_config" {
            for_each = each.value.lambda_validates
            content {
              attribute = schema_validation_config.value
            }
          }
        }
      }
    }
  }

  dynamic "self_managed_kafka_event_source_config" {
    for_each = local.is_msk ? [] : [1]
    content {
      consumer_group_id = each.value.consumer_group

      dynamic "schema_registry_config" {
        for_each = length(each.value.lambda_validates) > 0 ? [1] : []
        content {
          schema_registry_uri = local.registry.uri
          event_record_format = local.registry.through_lambda

          dynamic "access_config" {
            for_each = local.registry_secrets
            content {
              type = access_config.key
              uri  = access_config.value
            }
          }
          dynamic "schema_validation_config" {
            for_each = each.value.lambda_validates
            content {
              attribute = schema_validation_config.value
            }
          }
        }
      }
    }
  }

  dynamic "provisioned_poller_config" {
    for_each = var.provisioned_pollers[*]
    content {
      minimum_pollers   = provisioned_poller_config.value.minimum
      maximum_pollers   = provisioned_poller_config.value.maximum
      poller_group_name = local.name
    }
  }

  dynamic "destination_config" {
    for_each = var.failure_bucket[*].arn
    content {
      on_failure {
        destination_arn = destination_config.value
      }
    }
  }

  # The group's offsets override a starting position, so replacing the mapping would gain nothing.
  lifecycle {
    ignore_changes = [starting_position, starting_position_timestamp]
  }
}
