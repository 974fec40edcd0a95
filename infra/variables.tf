variable "config_file" {
  description = "The path of frazil.toml."
  type        = string
}

variable "frazil_command" {
  description = "The frazil binary, which reads the config at every plan. It should be of the functions' release."
  type        = string
  default     = "frazil"
}

variable "lambda_dir" {
  description = "The folder with <binary>/bootstrap.zip, read only when a function is created or changes architecture. By default, this clone's target/lambda."
  type        = string
  default     = null
}

variable "architecture" {
  description = "The architecture that the zips are built for."
  type        = string
  default     = "arm64"

  validation {
    condition     = contains(["arm64", "x86_64"], var.architecture)
    error_message = "Use arm64 or x86_64."
  }
}

variable "memory_mb" {
  description = "Each function's memory. Lambda gives a core for each 1,769 MB. Commit has 512 by default, or 1024 if a pipeline upserts."
  type = object({
    ingest  = optional(number, 512)
    commit  = optional(number)
    compact = optional(number, 1769)
  })
  default = {}
}

variable "environment" {
  description = "The functions' environment, with every variable that the config refers to. The values are kept in Terraform's state."
  type        = map(string)
  default     = {}
  sensitive   = true
}

variable "additional_table_locations" {
  description = "Further s3:// folders that hold tables: adopted ones outside the warehouse, or those of a REST catalog that vends no credentials."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for location in var.additional_table_locations : can(regex("^s3://[^/*]+(/.*)?$", location))])
    error_message = "Each location must look like s3://bucket/folder."
  }
}

variable "additional_policy_arns" {
  description = "Managed policies for all three functions' roles."
  type        = list(string)
  default     = []
}

variable "kafka_network" {
  description = "Where Lambda's pollers run, for a self-managed cluster in a VPC. MSK's pollers use the cluster's own network."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null
}

variable "function_network" {
  description = "Puts the functions in a VPC. They need one only to reach a private catalog or registry."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null
}

variable "provisioned_pollers" {
  description = "Provisioned mode, with these bounds for each topic. All topics share one poller group, which is billed by the hour."
  type        = object({ minimum = optional(number, 1), maximum = optional(number, 10) })
  default     = null
}

# An object, so that a plan knows whether it is set even while the ARN is unknown.
variable "failure_bucket" {
  description = "An S3 bucket as every mapping's on-failure destination. With one, Lambda moves on after ten retries, and the batch must be replayed."
  type        = object({ arn = string })
  default     = null

  validation {
    condition     = alltrue([for arn in var.failure_bucket[*].arn : length(regexall("^arn:[^:]+:s3:::[^/]+$", arn)) > 0])
    error_message = "Give an S3 bucket's ARN. SQS and SNS destinations keep no records."
  }
}

variable "create_mappings" {
  description = "False leaves out the event source mappings, for emulators that have no Kafka poller."
  type        = bool
  default     = true
}

variable "mapping_metrics" {
  description = "False leaves out the mappings' EventCount metrics and the alarms on them, in case AWS refuses them without provisioned pollers."
  type        = bool
  default     = true
}

variable "kms_key_arn" {
  description = "A key for the ledger, the logs, the stored config and the functions' environment. Its policy must admit CloudWatch Logs."
  type        = string
  default     = null
}

variable "data_kms_key_arns" {
  description = "The customer-managed keys of the warehouse, the catalog and the failure bucket."
  type        = list(string)
  default     = []
}

variable "secret_kms_key_arns" {
  description = "The customer-managed keys of the secrets that the config names."
  type        = list(string)
  default     = []
}

variable "lake_formation" {
  description = "Grants the roles Lake Formation permissions on the pipelines' databases, which must exist, and on these registered locations."
  type        = object({ data_location_arns = optional(list(string), []) })
  default     = null
}

variable "ledger_deletion_protection" {
  description = "Turn it off only to tear down, once nothing is pending."
  type        = bool
  default     = true
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = 30
}

variable "monitoring" {
  description = "Whether to create the alarms and the dashboard."
  type        = bool
  default     = true
}

variable "alarm_emails" {
  description = "Addresses to tell when an alarm starts or ends. Each must confirm its subscription."
  type        = set(string)
  default     = []
}

variable "alarm_actions" {
  description = "ARNs, such as SNS topics, to tell when an alarm starts or ends."
  type        = list(string)
  default     = []
}

variable "alarm_thresholds" {
  description = "An alarm starts above its threshold. Keep paused_hours well under the topics' retention. Without watermark_seconds there is no alarm on the watermark."
  type = object({
    lag_records       = optional(number, 500000)
    hole_offsets      = optional(number, 1000)
    dead_letters      = optional(number, 0)
    rescued_rows      = optional(number, 0)
    paused_hours      = optional(number, 6)
    watermark_seconds = optional(number)
  })
  default = {}

  validation {
    condition     = contains(range(1, 169), var.alarm_thresholds.paused_hours)
    error_message = "paused_hours must be a whole number from 1 to 168."
  }
}

variable "tags" {
  description = "Tags for everything that takes them."
  type        = map(string)
  default     = {}
}
