locals {
  # Commit's loop for a short freshness takes 70 seconds. An upsert's search of a large table, or a
  # retype, can take far longer, and a round may use only half of the time left.
  timeouts  = { ingest = 60, commit = 840, compact = 840 }
  functions = toset(keys(local.timeouts))

  upserts   = anytrue([for pipeline in local.pipelines : pipeline.upserts])
  memory_mb = merge(var.memory_mb, { commit = coalesce(var.memory_mb.commit, local.upserts ? 1024 : 512) })

  # Only a deployment that derives tables carries the SQL engine.
  derives = anytrue([for pipeline in local.pipelines : pipeline.derives])
  binaries = {
    for function in local.functions :
    function => function == "ingest" && local.derives ? "frazil-ingest-sql" : "frazil-${function}"
  }

  # Spelled out, so that a plan shows the policies in full.
  function_arns = {
    for function in local.functions :
    function => "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${local.name}-${function}"
  }
}

resource "aws_cloudwatch_log_group" "function" {
  for_each = local.functions

  name              = "/aws/lambda/${local.name}-${each.key}"
  retention_in_days = var.log_retention_days
  kms_key_id        = var.kms_key_arn
  tags              = var.tags
}

resource "aws_lambda_function" "function" {
  for_each = local.functions

  function_name = "${local.name}-${each.key}"
  role          = aws_iam_role.function[each.key].arn
  filename      = "${coalesce(var.lambda_dir, "${path.module}/../target/lambda")}/${local.binaries[each.key]}/bootstrap.zip"
  runtime       = "provided.al2023"
  handler       = "bootstrap"
  architectures = [var.architecture]
  memory_size   = local.memory_mb[each.key]
  timeout       = local.timeouts[each.key]
  kms_key_arn   = var.kms_key_arn
  tags          = var.tags

  environment {
    variables = merge(var.environment, {
      FRAZIL_CONFIG = "s3://${aws_s3_object.config.bucket}/${aws_s3_object.config.key}"
    })
  }

  # The functions write JSON lines themselves.
  logging_config {
    log_format = "Text"
    log_group  = aws_cloudwatch_log_group.function[each.key].name
  }

  dynamic "vpc_config" {
    for_each = var.function_network[*]
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  # After creation the code belongs to `cargo lambda deploy`.
  lifecycle {
    ignore_changes = [filename, source_code_hash]
  }

  depends_on = [
    terraform_data.checks,
    aws_dynamodb_table.ledger,
    aws_iam_role_policy.function,
    aws_iam_role_policy_attachment.pipelines,
    aws_iam_role_policy_attachment.additional,
  ]
}
