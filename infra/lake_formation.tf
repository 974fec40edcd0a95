# Grants for a Glue catalog that Lake Formation governs.

locals {
  governed_functions = [for function in local.functions : function if var.lake_formation != null]
  governed_catalog   = join(":", local.glue_id)

  governed_databases = {
    for pair in setproduct(local.governed_functions, local.namespaces) :
    join("/", pair) => { function = pair[0], database = pair[1] }
  }
  governed_locations = {
    for pair in setproduct(local.governed_functions, range(try(length(var.lake_formation.data_location_arns), 0))) :
    join("/", pair) => { function = pair[0], position = pair[1] }
  }
}

resource "aws_lakeformation_permissions" "database" {
  for_each = local.governed_databases

  principal   = aws_iam_role.function[each.value.function].arn
  permissions = contains(local.creates_in[each.value.function], each.value.database) ? ["CREATE_TABLE", "DESCRIBE"] : ["DESCRIBE"]

  database {
    catalog_id = local.governed_catalog
    name       = each.value.database
  }
}

# On all of a database's tables, because Frazil's do not exist yet. IAM narrows this to its own.
resource "aws_lakeformation_permissions" "tables" {
  for_each = local.governed_databases

  principal   = aws_iam_role.function[each.value.function].arn
  permissions = ["ALTER", "DELETE", "DESCRIBE", "INSERT", "SELECT"]

  table {
    catalog_id    = local.governed_catalog
    database_name = each.value.database
    wildcard      = true
  }
}

resource "aws_lakeformation_permissions" "location" {
  for_each = local.governed_locations

  principal   = aws_iam_role.function[each.value.function].arn
  permissions = ["DATA_LOCATION_ACCESS"]

  data_location {
    catalog_id = local.glue_id[0]
    arn        = var.lake_formation.data_location_arns[each.value.position]
  }
}
