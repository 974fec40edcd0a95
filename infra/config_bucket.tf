# The config reaches the functions through S3, because Lambda's environment holds only 4 KB.

locals {
  config_bucket = "frazil-config-${local.account}-${substr(sha256("${local.region}/${local.name}"), 0, 12)}"
}

resource "aws_s3_bucket" "config" {
  bucket        = local.config_bucket
  force_destroy = true
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "config" {
  bucket                  = aws_s3_bucket.config.bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# A new config gets a new key. That changes the functions' environment, which retires warm ones.
resource "aws_s3_object" "config" {
  bucket                 = aws_s3_bucket.config.bucket
  key                    = "config/${local.config.config_hash}.json"
  content                = local.config.bundle
  content_type           = "application/json"
  server_side_encryption = var.kms_key_arn == null ? "AES256" : "aws:kms"
  kms_key_id             = var.kms_key_arn

  # S3 allows an object only ten tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }

  lifecycle {
    create_before_destroy = true
  }
}
