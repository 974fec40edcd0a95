# What each function may do. roles.tf turns these grants into policies.

locals {
  table_locations = distinct([
    for location in concat(compact(local.tables[*].location), var.additional_table_locations) :
    trimsuffix(trimprefix(location, "s3://"), "/")
  ])
  table_objects = [for location in local.table_locations : "arn:${local.partition}:s3:::${location}/*"]
  table_buckets = distinct([for location in local.table_locations : "arn:${local.partition}:s3:::${split("/", location)[0]}"])

  uses_glue_rest = local.catalog.type == "rest" && local.catalog.sigv4_service == "glue"
  uses_glue      = local.catalog.type == "glue" || local.uses_glue_rest
  uses_s3_tables = local.catalog.table_bucket_arn != null

  # A catalog's id is an account, or for a nested one "account:parent/child".
  glue_id      = split(":", coalesce(local.catalog.catalog_id, local.account))
  glue_nesting = compact(split("/", try(local.glue_id[1], "")))
  glue_arn     = "arn:${local.partition}:glue:${local.region}:${local.glue_id[0]}"
  glue_catalogs = [
    for depth in range(length(local.glue_nesting) + 1) :
    join("/", concat(["${local.glue_arn}:catalog"], slice(local.glue_nesting, 0, depth)))
  ]
  glue_database_prefix = join("/", concat(["${local.glue_arn}:database"], local.glue_nesting))
  glue_table_prefix    = join("/", concat(["${local.glue_arn}:table"], local.glue_nesting))
  glue_databases       = [for namespace in local.namespaces : "${local.glue_database_prefix}/${namespace}"]
  glue_tables          = [for table in local.tables : "${local.glue_table_prefix}/${table.namespace}/${table.name}"]

  msk_arn = local.is_msk ? local.kafka.cluster_arn : ""
  # Without a secret the poller uses IAM if the cluster offers it, even with `auth = "none"`.
  uses_msk_iam = local.is_msk && length(local.kafka_secrets) == 0

  # These grow with the number of pipelines.
  pipeline_grants = {
    for function in local.functions : function => [
      for grant in [
        {
          when      = true
          actions   = concat(["s3:GetObject", "s3:PutObject"], function == "compact" && !local.catalog.maintains_tables ? ["s3:DeleteObject"] : [])
          resources = local.table_objects
        },
        {
          # Not limited by prefix: without it, S3 reports a lost file as a denied request.
          when      = function != "ingest"
          actions   = ["s3:ListBucket"]
          resources = local.table_buckets
        },
        {
          when      = local.uses_glue
          actions   = concat(["glue:GetTable", "glue:UpdateTable"], function == "ingest" ? ["glue:CreateTable"] : [])
          resources = concat(local.glue_catalogs, local.glue_databases, local.glue_tables)
        },
        {
          when    = local.uses_glue && function == "commit"
          actions = ["glue:CreateTable"]
          resources = concat(
            local.glue_catalogs,
            [for namespace in local.creates_in.commit : "${local.glue_database_prefix}/${namespace}"],
            [for table in local.created_tables.commit : "${local.glue_table_prefix}/${table.namespace}/${table.name}"],
          )
        },
        {
          when      = local.uses_glue && function == "ingest"
          actions   = ["glue:CreateDatabase"]
          resources = concat(local.glue_catalogs, local.glue_databases)
        },
        {
          when      = local.uses_glue_rest
          actions   = ["glue:GetCatalog", "glue:GetDatabase"]
          resources = concat(local.glue_catalogs, local.glue_databases)
        },
        {
          when      = function == "ingest" && local.uses_msk_iam
          actions   = ["kafka-cluster:DescribeTopic", "kafka-cluster:ReadData"]
          resources = [for name, _ in local.topics : "${replace(local.msk_arn, ":cluster/", ":topic/")}/${name}"]
        },
        {
          when      = function == "ingest" && local.uses_msk_iam
          actions   = ["kafka-cluster:DescribeGroup", "kafka-cluster:AlterGroup"]
          resources = [for topic in local.topics : "${replace(local.msk_arn, ":cluster/", ":group/")}/${topic.consumer_group}"]
        },
      ] : grant if grant.when
    ]
  }

  ledger_actions = {
    ingest  = ["dynamodb:BatchGetItem", "dynamodb:PutItem"]
    commit  = ["dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:Query", "dynamodb:BatchWriteItem"]
    compact = ["dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:Query"]
  }

  # The pollers use ingest's role.
  ingest_secrets = concat(local.config.ingest_secret_arns, local.kafka_secrets[*].uri, values(local.registry_secrets))
  secrets = {
    for function in local.functions :
    function => distinct(concat(local.config.secret_arns, [for arn in local.ingest_secrets : arn if function == "ingest"]))
  }

  in_vpc = {
    for function in local.functions :
    function => var.function_network != null || (function == "ingest" && (local.is_msk || var.kafka_network != null))
  }
  network_actions = concat(
    ["ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeNetworkInterfaces"],
    ["ec2:DescribeSecurityGroups", "ec2:DescribeSubnets", "ec2:DescribeVpcs"],
    var.function_network == null ? [] : ["ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses"],
  )

  # These do not grow. Each "*" is for an action that AWS does not let this use narrow.
  fixed_grants = {
    for function in local.functions : function => [
      for grant in [
        {
          actions   = ["logs:CreateLogStream", "logs:PutLogEvents"]
          resources = ["arn:${local.partition}:logs:${local.region}:${local.account}:log-group:/aws/lambda/${local.name}-${function}:log-stream:*"]
        },
        {
          # Any version, since the role and the function cannot change at the same instant.
          actions   = ["s3:GetObject"]
          resources = ["arn:${local.partition}:s3:::${local.config_bucket}/config/*"]
        },
        {
          actions   = local.ledger_actions[function]
          resources = ["arn:${local.partition}:dynamodb:${local.region}:${local.account}:table/${local.name}"]
        },
        {
          actions   = ["secretsmanager:GetSecretValue"]
          resources = local.secrets[function]
        },
        {
          actions   = ["kms:Decrypt"]
          resources = concat(var.kms_key_arn[*], [for arn in var.secret_kms_key_arns : arn if length(local.secrets[function]) > 0])
        },
        {
          actions   = ["kms:Decrypt", "kms:GenerateDataKey"]
          resources = var.data_kms_key_arns
        },
        {
          when      = local.uses_s3_tables
          actions   = concat(["s3tables:GetTableBucket"], function == "ingest" ? ["s3tables:CreateNamespace"] : [])
          resources = [local.catalog.table_bucket_arn]
        },
        {
          when      = local.uses_s3_tables && function != "compact"
          actions   = ["s3tables:CreateTable"]
          resources = [local.catalog.table_bucket_arn]
          condition = { StringEquals = { "s3tables:namespace" = local.creates_in[function] } }
        },
        {
          # A table's ARN holds an id that exists only once ingest has created it.
          when      = local.uses_s3_tables
          actions   = ["s3tables:GetTableMetadataLocation", "s3tables:UpdateTableMetadataLocation", "s3tables:GetTableData", "s3tables:PutTableData"]
          resources = [for arn in local.catalog.table_bucket_arn[*] : "${arn}/table/*"]
          condition = { StringEquals = { "s3tables:namespace" = local.namespaces } }
        },
        {
          when      = local.uses_glue_rest && local.catalog.vended_credentials
          actions   = ["lakeformation:GetDataAccess"]
          resources = ["*"]
        },
        {
          # A lookup by version id names no registry or schema.
          when      = function == "ingest" && local.registry.type == "glue"
          actions   = ["glue:GetSchemaVersion"]
          resources = ["*"]
        },
        {
          when      = function == "ingest" && local.registry.type == "glue" && local.registry.through_lambda != null
          actions   = ["glue:GetRegistry"]
          resources = [local.registry.uri]
        },
        {
          when = function == "ingest" && local.is_msk
          actions = concat(
            ["kafka:DescribeCluster", "kafka:DescribeClusterV2"],
            local.kafka.auth == "scram-sha-512" ? ["kafka:ListScramSecrets"] : [],
            local.uses_msk_iam ? ["kafka-cluster:Connect", "kafka-cluster:DescribeClusterDynamicConfiguration"] : [],
          )
          resources = [local.msk_arn]
        },
        {
          when      = function == "ingest" && local.is_msk
          actions   = ["kafka:GetBootstrapBrokers"]
          resources = ["*"]
        },
        {
          when      = function == "ingest"
          actions   = ["s3:PutObject", "s3:ListBucket"]
          resources = flatten([for arn in var.failure_bucket[*].arn : [arn, "${arn}/*"]])
          condition = { StringEquals = { "s3:ResourceAccount" = local.account } }
        },
        {
          # Lambda refuses a role that has these on less than every resource.
          when      = local.in_vpc[function]
          actions   = local.network_actions
          resources = ["*"]
        },
        {
          # Only calls from the function's own code carry this key, so Lambda keeps the right.
          when      = local.in_vpc[function]
          effect    = "Deny"
          actions   = local.network_actions
          resources = ["*"]
          condition = { ArnEquals = { "lambda:SourceFunctionArn" = local.function_arns[function] } }
        },
      ] : grant if try(grant.when, true) && length(grant.resources) > 0
    ]
  }
}
