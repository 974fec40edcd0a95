# An alarm starts when its statistic is above the threshold for all its periods. A heartbeat is the
# reverse: it starts when the statistic is under 1, or missing.

locals {
  # Five minutes, or more where commits are further apart, so that every period has a value.
  commit_periods = { for name, pipeline in local.pipelines : name => max(300, 60 * pipeline.commit_every_minutes) }

  pipeline_alarms = flatten([
    for name, pipeline in local.pipelines : [
      for alarm in [
        {
          runbook = "oldest-pending", metric = "OldestPendingSeconds", statistic = "Maximum", periods = 2
          # At an hour the pipeline stops.
          threshold = min(3000, max(600, 2 * pipeline.freshness_seconds))
          text      = "Rows are waiting too long for their commit."
        },
        {
          runbook = "commit-heartbeat", metric = "CommitHeartbeat", statistic = "Maximum", periods = 3, heartbeat = true
          text    = "No commit run has succeeded lately."
        },
        {
          runbook = "maintenance-heartbeat", metric = "MaintenanceHeartbeat", statistic = "Maximum", periods = 4, heartbeat = true
          period  = 2 * 60 * local.compact_every_minutes
          text    = "No maintenance run has succeeded for two hours."
        },
        {
          runbook   = "large-hole", metric = "LargestHole", statistic = "Minimum", periods = 3
          threshold = var.alarm_thresholds.hole_offsets
          text      = "A long range of offsets was never delivered."
        },
        {
          # Opt-in, because a quiet topic holds the watermark just as a stalled partition does.
          runbook   = "old-watermark", metric = "WatermarkAgeSeconds", statistic = "Minimum", periods = 3
          when      = var.alarm_thresholds.watermark_seconds != null && !pipeline.paused
          threshold = var.alarm_thresholds.watermark_seconds
          text      = "The watermark is old. A partition may have stalled."
        },
        {
          runbook   = "dead-letters", metric = "DeadLetters", statistic = "Sum", periods = 1, period = 300
          threshold = var.alarm_thresholds.dead_letters
          text      = "Records went to the dead letter table."
        },
        {
          runbook   = "rescued-values", metric = "RescuedRows", statistic = "Sum", periods = 1, period = 300
          threshold = var.alarm_thresholds.rescued_rows
          text      = "Values fitted no column, and are in _rescued."
        },
        {
          runbook = "stopped", metric = "Stopped", statistic = "Minimum", periods = 1
          text    = "The pipeline is stopped. Its records last only as long as Kafka keeps them."
        },
        {
          runbook = "paused", metric = "Paused", statistic = "Minimum", periods = var.alarm_thresholds.paused_hours, period = 3600
          text    = "The pipeline is still paused. Its records last only as long as Kafka keeps them."
        },
        ] : merge({ period = local.commit_periods[name] }, alarm, {
          name             = "${alarm.runbook}-${local.slugs[name]}"
          subject          = name
          namespace        = "Frazil"
          dimensions       = { Deployment = local.name, Pipeline = name }
      }) if try(alarm.when, true)
    ]
  ])

  # All of these read the mapping's EventCount metrics.
  topic_alarms = flatten([
    for name, topic in local.mapped_topics : [
      for alarm in [
        {
          kind = "dropped-events", runbook = "dropped-events", metric = "DroppedEventCount", statistic = "Sum", periods = 1
          text = "Lambda dropped records without delivering them."
        },
        {
          # Lambda does not count these as dropped.
          kind = "diverted-events", runbook = "dropped-events", metric = "OnFailureDestinationDeliveredEventCount", statistic = "Sum", periods = 1
          when = var.failure_bucket != null
          text = "Lambda sent records to the failure bucket, and they need a replay."
        },
        {
          # A poller that cannot reach Kafka reports no lag. One that finds nothing reports 0 events.
          kind = "not-polling", runbook = "lag", metric = "PolledEventCount", statistic = "SampleCount", periods = 6, heartbeat = true
          when = topic.enabled
          text = "Lambda has not polled the topic for half an hour."
        },
        ] : merge(alarm, {
          name       = "${alarm.kind}-${substr(name, 0, 150)}-${substr(sha256(name), 0, 8)}"
          subject    = name
          period     = 300
          namespace  = "AWS/Lambda"
          dimensions = { EventSourceMappingUUID = aws_lambda_event_source_mapping.topic[name].uuid }
      }) if try(alarm.when, true)
    ] if var.mapping_metrics
  ])

  function_alarms = [
    for alarm in concat(
      [{
        name      = "lag", function = "ingest", runbook = "lag", metric = "OffsetLag", statistic = "Maximum", period = 300
        threshold = var.alarm_thresholds.lag_records
        text      = "Ingest is far behind a topic."
      }],
      [for function in local.functions : {
        name   = "errors-${function}", function = function, runbook = "errors", metric = "Errors", statistic = "Sum"
        period = function == "compact" ? 60 * local.compact_every_minutes : 300
        text   = "Invocations keep failing."
      }],
      ) : merge(alarm, {
        subject    = "${local.name}-${alarm.function}"
        periods    = 3
        namespace  = "AWS/Lambda"
        dimensions = { FunctionName = "${local.name}-${alarm.function}" }
    })
  ]

  alarms = {
    for alarm in concat(local.pipeline_alarms, local.topic_alarms, local.function_alarms) :
    alarm.name => merge({ heartbeat = false, threshold = 0 }, alarm) if var.monitoring
  }
  alarm_actions = concat(var.alarm_actions, aws_sns_topic.alarms[*].arn)
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = local.alarms

  alarm_name          = "${local.name}-${each.key}"
  alarm_description   = "${each.value.subject}: ${each.value.text} Runbook: docs/runbook.md#${each.value.runbook}"
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = each.value.statistic
  period              = each.value.period
  evaluation_periods  = each.value.periods
  comparison_operator = each.value.heartbeat ? "LessThanThreshold" : "GreaterThanThreshold"
  threshold           = each.value.heartbeat ? 1 : each.value.threshold
  treat_missing_data  = each.value.heartbeat ? "breaching" : "notBreaching"
  alarm_actions       = local.alarm_actions
  ok_actions          = local.alarm_actions
  tags                = var.tags
}

resource "aws_sns_topic" "alarms" {
  count = var.monitoring && length(var.alarm_emails) > 0 ? 1 : 0

  name = "${local.name}-alarms"
  tags = var.tags
}

resource "aws_sns_topic_subscription" "email" {
  for_each = var.monitoring ? var.alarm_emails : []

  topic_arn = aws_sns_topic.alarms[0].arn
  protocol  = "email"
  endpoint  = each.key
}

check "alarms_tell_someone" {
  assert {
    condition     = !var.monitoring || length(var.alarm_emails) + length(var.alarm_actions) > 0
    error_message = "The alarms tell no one. Set alarm_emails or alarm_actions."
  }
}
