# Reads frazil.toml. The CLI does the parsing, so that Terraform and the functions cannot disagree.

data "external" "config" {
  program = [var.frazil_command, "-c", var.config_file, "terraform"]
}

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  config    = jsondecode(data.external.config.result.json)
  name      = local.config.name
  catalog   = local.config.catalog
  kafka     = local.config.kafka
  topics    = local.config.topics
  pipelines = local.config.pipelines

  registry = coalesce(local.config.schema_registry, {
    type = null, uri = null, through_lambda = null, credentials_secret_arn = null, root_ca_secret_arn = null
  })

  is_msk     = local.kafka.cluster_arn != null
  tables     = flatten([for pipeline in local.pipelines : pipeline.tables])
  namespaces = distinct(local.tables[*].namespace)

  # Commit creates only each pipeline's own dead letter table. The CLI lists the main table first.
  created_tables = {
    ingest = local.tables
    commit = [
      for pipeline in local.pipelines :
      { namespace = pipeline.tables[0].namespace, name = "${pipeline.tables[0].name}_dead_letters" }
    ]
    compact = []
  }
  creates_in = { for function, tables in local.created_tables : function => distinct(tables[*].namespace) }

  # A pipeline's name is free text. The hash keeps apart names that are cleaned to the same thing.
  slugs = {
    for name, _ in local.pipelines :
    name => "${substr(replace(name, "/[^A-Za-z0-9_.-]+/", "-"), 0, 40)}-${substr(sha256(name), 0, 8)}"
  }

  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region
  account   = data.aws_caller_identity.current.account_id
}
