output "function_names" {
  description = "By function: the names to give `cargo lambda deploy`."
  value       = { for key, function in aws_lambda_function.function : key => function.function_name }
}

output "binary_names" {
  description = "By function: the `--binary-name` to give `cargo lambda deploy` for this config."
  value       = local.binaries
}

output "role_arns" {
  description = "By function: the roles to admit in bucket and key policies."
  value       = { for key, role in aws_iam_role.function : key => role.arn }
}

output "mapping_uuids" {
  description = "By topic: the event source mappings."
  value       = { for topic, mapping in aws_lambda_event_source_mapping.topic : topic => mapping.uuid }
}

output "ledger_arn" {
  description = "The DynamoDB table."
  value       = aws_dynamodb_table.ledger.arn
}

output "config_hash" {
  description = "The hash that `frazil status` shows for a function that runs this config."
  value       = local.config.config_hash
}

output "dashboard_name" {
  description = "The CloudWatch dashboard, or null without monitoring."
  value       = one(aws_cloudwatch_dashboard.this[*].dashboard_name)
}
