# Local stand-ins for the services that Frazil uses. None needs an account or keeps data.
name: frazil

services:
  # S3 and DynamoDB. This is the last release that runs without a token, and it has no Glue.
  localstack:
    image: localstack/localstack:4.14.0
    environment:
      SERVICES: s3,dynamodb
      DISABLE_EVENTS: "1"
    ports: ["127.0.0.1:4566:4566"]

  glue:
    image: ministackorg/ministack:1.5.32
    ports: ["127.0.0.1:4567:4566"]

  rest-catalog:
    image: apache/iceberg-rest-fixture:1.10.1
    environment:
      AWS_ACCESS_KEY_ID: frazil
      AWS_SECRET_ACCESS_KEY: frazil-test
      AWS_REGION: us-east-1
      CATALOG_WAREHOUSE: s3://lake/rest
      CATALOG_IO__IMPL: org.apache.iceberg.aws.s3.S3FileIO
      CATALOG_S3_ENDPOINT: http://localstack:4566
      CATALOG_S3_PATH__STYLE__ACCESS: "true"
      # SQLite fails a second writer instead of queueing it.
      CATALOG_CLIENTS: "1"
    ports: ["127.0.0.1:8181:8181"]
    depends_on: [localstack]

  redpanda:
    image: redpandadata/redpanda:v25.3.10
    command:
      - redpanda
      - start
      - --mode=dev-container
      - --smp=1
      - --kafka-addr=0.0.0.0:9092
      - --advertise-kafka-addr=127.0.0.1:9092
      - --set=redpanda.auto_create_topics_enabled=false
      # Tests write records with old timestamps, which retention would delete.
      - --set=redpanda.log_retention_ms=-1
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, rpk, cluster, info]
      interval: 2s
      retries: 30
