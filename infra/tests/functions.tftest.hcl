# The code and memory that a config calls for. In each fixture, only one of two pipelines does.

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
  lambda_dir = "zips"
  monitoring = false
}

run "appending" {
  command = plan

  variables {
    config_file = "examples/msk/frazil.toml"
  }

  assert {
    condition     = alltrue([for key, function in aws_lambda_function.function : function.filename == "zips/frazil-${key}/bootstrap.zip"])
    error_message = "A function is not made from the zip of its own name."
  }
  assert {
    condition     = { for key, function in aws_lambda_function.function : key => function.memory_size } == { ingest = 512, commit = 512, compact = 1769 }
    error_message = "The default memory has changed."
  }
}

run "deriving" {
  command = plan

  variables {
    config_file    = "tests/derives.toml"
    lake_formation = {}
  }

  assert {
    condition     = output.binary_names == { ingest = "frazil-ingest-sql", commit = "frazil-commit", compact = "frazil-compact" }
    error_message = "Ingest, and only ingest, needs the SQL engine."
  }
  assert {
    condition = alltrue([
      for key, function in aws_lambda_function.function :
      function.filename == "zips/${output.binary_names[key]}/bootstrap.zip" && function.function_name == "frazil-${key}"
    ])
    error_message = "A function must keep its name, and be made from its binary's zip."
  }
  assert {
    condition     = aws_lambda_function.function["commit"].memory_size == 512
    error_message = "Deriving must not raise commit's memory."
  }
  assert {
    condition = alltrue([
      for policy in aws_iam_policy.pipelines : toset([
        for arn in flatten(jsondecode(policy.policy).Statement[*].Resource) : arn if strcontains(arn, "silver")
        ]) == toset([
        "arn:aws:glue:us-east-1:111122223333:database/silver",
        "arn:aws:glue:us-east-1:111122223333:table/silver/totals",
        "arn:aws:glue:us-east-1:111122223333:table/silver/totals_dead_letters",
        "arn:aws:s3:::lake/warehouse/silver.db/totals/*",
        "arn:aws:s3:::lake/warehouse/silver.db/totals_dead_letters/*",
      ])
    ]) && length(aws_iam_policy.pipelines) == 3
    error_message = "Each role needs the derived table and its dead letters, and nothing else of their database."
  }
  assert {
    condition = toset(flatten([
      for statement in jsondecode(aws_iam_policy.pipelines["commit-0"].policy).Statement :
      [for arn in statement.Resource : split(":", arn)[5]] if contains(statement.Action, "glue:CreateTable")
    ])) == toset(["catalog", "database/bronze", "table/bronze/clicks_dead_letters", "table/bronze/orders_dead_letters"])
    error_message = "Commit may create the pipelines' own dead letter tables, and no other."
  }
  assert {
    condition = toset([
      for key, grant in aws_lakeformation_permissions.database : key if contains(grant.permissions, "CREATE_TABLE")
    ]) == toset(["ingest/bronze", "ingest/silver", "commit/bronze"])
    error_message = "Only ingest may create tables in a database of derived tables."
  }
}

run "upserting" {
  command = plan

  variables {
    config_file = "tests/upserts.toml"
    memory_mb   = { ingest = 768 }
  }

  assert {
    condition     = { for key, function in aws_lambda_function.function : key => function.memory_size } == { ingest = 768, commit = 1024, compact = 1769 }
    error_message = "An upsert must raise commit's default memory, and no other."
  }
  assert {
    condition     = output.binary_names.ingest == "frazil-ingest"
    error_message = "An upsert needs no SQL engine."
  }
}

run "upserting_with_chosen_memory" {
  command = plan

  variables {
    config_file = "tests/upserts.toml"
    memory_mb   = { commit = 640 }
  }

  assert {
    condition     = aws_lambda_function.function["commit"].memory_size == 640
    error_message = "memory_mb must win over the default."
  }
}
