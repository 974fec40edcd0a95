locals {
  # A search finds every pipeline, so the dashboard does not grow with them.
  pipeline_graphs = [
    for graph in [
      { title = "Rows ingested", metric = "IngestedRows", statistic = "Sum" },
      { title = "Rows committed", metric = "CommittedRows", statistic = "Sum" },
      { title = "Watermark age (s)", metric = "WatermarkAgeSeconds", statistic = "Maximum" },
      { title = "Oldest pending result (s)", metric = "OldestPendingSeconds", statistic = "Maximum" },
      { title = "Dead letters", metric = "DeadLetters", statistic = "Sum" },
      { title = "Rows with rescued values", metric = "RescuedRows", statistic = "Sum" },
      { title = "Largest hole (offsets)", metric = "LargestHole", statistic = "Maximum" },
      { title = "Files compacted", metric = "FilesReplaced", statistic = "Sum" },
      ] : {
      title = graph.title
      metrics = [[{
        id         = "pipelines"
        label      = "$${PROP('Dim.Pipeline')}"
        expression = "SEARCH('{Frazil,Deployment,Pipeline} Deployment=\"${local.name}\" MetricName=\"${graph.metric}\"', '${graph.statistic}', 300)"
      }]]
    }
  ]
  function_graphs = [
    for graph in [
      { title = "Lag (records)", metric = "OffsetLag", statistic = "Maximum", functions = ["ingest"] },
      { title = "Errors", metric = "Errors", statistic = "Sum", functions = local.functions },
      { title = "Throttles", metric = "Throttles", statistic = "Sum", functions = local.functions },
      { title = "Duration, p99 (ms)", metric = "Duration", statistic = "p99", functions = local.functions },
      ] : {
      title = graph.title
      metrics = [
        for function in graph.functions :
        ["AWS/Lambda", graph.metric, "FunctionName", "${local.name}-${function}", { stat = graph.statistic }]
      ]
    }
  ]
}

resource "aws_cloudwatch_dashboard" "this" {
  count = var.monitoring ? 1 : 0

  # Dashboard names are global.
  dashboard_name = "${local.name}-${local.region}"
  dashboard_body = jsonencode({
    widgets = concat(
      [
        # A widget holds 100 alarms.
        for arns in chunklist([for alarm in aws_cloudwatch_metric_alarm.this : alarm.arn], 100) :
        { type = "alarm", width = 24, height = 3, properties = { title = "In alarm", alarms = arns, states = ["ALARM"] } }
      ],
      [
        for graph in concat(local.pipeline_graphs, local.function_graphs) :
        { type = "metric", width = 6, height = 6, properties = merge(graph, { region = local.region, period = 300 }) }
      ],
    )
  })
}
