# A role for each function. IAM allows a role 10,240 characters inline, and ten managed policies of
# 6,144 each. So the fixed grants go inline, and those for tables and topics fill managed policies.

locals {
  # The rest of a policy is room for the statements' actions, and for the ARN that crosses the line.
  arn_characters_per_policy = 4800

  granted_resources = {
    for function, grants in local.pipeline_grants : function => flatten([
      for index, grant in grants : [for arn in grant.resources : { grant = index, arn = arn }]
    ])
  }
  granted_sizes = {
    for function, resources in local.granted_resources : function => [for resource in resources : length(jsonencode(resource.arn)) + 1]
  }
  pipeline_policies = {
    for function, resources in local.granted_resources : function => {
      for index, resource in resources :
      floor(sum(slice(local.granted_sizes[function], 0, index + 1)) / local.arn_characters_per_policy) => resource...
    }
  }
  managed_policies = merge([
    for function, policies in local.pipeline_policies : {
      for number, resources in policies : "${function}-${number}" => {
        function = function
        statements = [
          for grant, arns in { for resource in resources : resource.grant => resource.arn... } :
          { Effect = "Allow", Action = local.pipeline_grants[function][grant].actions, Resource = arns }
        ]
      }
    }
  ]...)
}

resource "aws_iam_role" "function" {
  for_each = local.functions

  # IAM names are global, and another region may hold a deployment of the same name.
  name = "${local.name}-${each.key}-${local.region}"
  tags = var.tags

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions

  name = "function"
  role = aws_iam_role.function[each.key].name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      for grant in local.fixed_grants[each.key] : merge(
        { Effect = try(grant.effect, "Allow"), Action = grant.actions, Resource = grant.resources },
        { for key, value in grant : "Condition" => value if key == "condition" },
      )
    ]
  })
}

resource "aws_iam_policy" "pipelines" {
  for_each = local.managed_policies

  name   = "${local.name}-${each.key}-${local.region}"
  policy = jsonencode({ Version = "2012-10-17", Statement = each.value.statements })
  tags   = var.tags
}

resource "aws_iam_role_policy_attachment" "pipelines" {
  for_each = local.managed_policies

  role       = aws_iam_role.function[each.value.function].name
  policy_arn = aws_iam_policy.pipelines[each.key].arn
}

resource "aws_iam_role_policy_attachment" "additional" {
  # By position, because an ARN may be unknown until the apply.
  for_each = {
    for pair in setproduct(tolist(local.functions), range(length(var.additional_policy_arns))) :
    join("-", pair) => { function = pair[0], position = pair[1] }
  }

  role       = aws_iam_role.function[each.value.function].name
  policy_arn = var.additional_policy_arns[each.value.position]
}
