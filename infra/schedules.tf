# Each pipeline has schedules of its own, and so invocations of its own: a slow one delays no other.
# They stay on during a pause, so that the pipeline drains. Nothing is retried or queued, because
# the next tick does the same work.

locals {
  compact_every_minutes = 15

  schedules = merge(
    {
      for name, pipeline in local.pipelines : "commit-${local.slugs[name]}" =>
      { function = "commit", minutes = pipeline.commit_every_minutes, event = pipeline.commit_event }
    },
    {
      for name, pipeline in local.pipelines : "compact-${local.slugs[name]}" =>
      { function = "compact", minutes = local.compact_every_minutes, event = pipeline.compact_event }
    },
  )
  scheduled_functions = toset(["commit", "compact"])
}

resource "aws_scheduler_schedule_group" "this" {
  name = local.name
  tags = var.tags
}

resource "aws_scheduler_schedule" "pipeline" {
  for_each = local.schedules

  name                = each.key
  group_name          = aws_scheduler_schedule_group.this.name
  schedule_expression = "rate(${each.value.minutes} minute${each.value.minutes == 1 ? "" : "s"})"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_lambda_function.function[each.value.function].arn
    role_arn = aws_iam_role.schedule.arn
    input    = each.value.event

    retry_policy {
      maximum_retry_attempts       = 0
      maximum_event_age_in_seconds = 60
    }
  }

  depends_on = [aws_iam_role_policy.schedule]
}

resource "aws_lambda_function_event_invoke_config" "scheduled" {
  for_each = local.scheduled_functions

  function_name                = aws_lambda_function.function[each.key].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}

resource "aws_iam_role" "schedule" {
  name = "${local.name}-schedule-${local.region}"
  tags = var.tags

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "scheduler.amazonaws.com" }
      Condition = {
        StringEquals = {
          "aws:SourceAccount" = local.account
          "aws:SourceArn"     = "arn:${local.partition}:scheduler:${local.region}:${local.account}:schedule-group/${local.name}"
        }
      }
    }]
  })
}

resource "aws_iam_role_policy" "schedule" {
  name = "invoke"
  role = aws_iam_role.schedule.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["lambda:InvokeFunction"]
      Resource = [for function in local.scheduled_functions : local.function_arns[function]]
    }]
  })
}
