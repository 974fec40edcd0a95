"""Copies a topic into a table with Structured Streaming. No record passes through Python.

Usage: spark-submit stream.py JOB.json
"""

import json
import sys
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.avro.functions import from_avro
from pyspark.sql.types import StructType

from job import MAX_POLL_RECORDS, Job, brokers, catalog_properties

CONFLUENT_HEADER_BYTES = 5
# What Iceberg's docs advise for streams: an open file per partition, with no shuffle or sort.
WRITE_OPTIONS = {"fanout-enabled": "true", "distribution-mode": "none"}


def session() -> SparkSession:
    settings: dict[str, bool | float | int | str | None] = {
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "WARN",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        # A cached batch is read only twice, which does not repay compressing it.
        "spark.sql.inMemoryColumnarStorage.compressed": False,
        # With isolation, each new session would compile the same generated code again.
        "spark.sql.artifact.isolation.enabled": False,
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        **{f"spark.sql.catalog.lake.{key}": value for key, value in catalog_properties().items()},
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def read(spark: SparkSession, job: Job) -> DataFrame:
    reader = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", brokers())
        .option("kafka.max.poll.records", MAX_POLL_RECORDS)
        .option("subscribe", job.topic)
        .option("startingOffsets", "earliest")
    )
    if job.batch_records:
        reader = reader.option("maxOffsetsPerTrigger", job.batch_records)
    return reader.load()


def decode(records: DataFrame, job: Job, schema: StructType) -> DataFrame:
    if job.format == "json":
        row = sql.from_json(sql.col("value").cast("string"), schema)
        return records.select(row.alias("row")).select("row.*")
    body = sql.expr(f"substring(value, {CONFLUENT_HEADER_BYTES + 1})")
    rows = records.select(from_avro(body, json.dumps(job.avro_schema)).alias("row"))
    return rows.select(*(rows.row[f.name].cast(f.dataType).alias(f.name) for f in schema))


def append_both(bronze: str, silver: str, rules: str, batch: DataFrame, _batch_id: int) -> None:
    """Caches the batch, where two queries would each fetch and parse it."""
    batch.persist()
    batch.writeTo(bronze).options(**WRITE_OPTIONS).append()
    batch.createOrReplaceTempView("source")
    batch.sparkSession.sql(rules).writeTo(silver).options(**WRITE_OPTIONS).append()
    batch.unpersist()


def main() -> None:
    job = Job.read(sys.argv[1])
    spark = session()
    table = f"lake.{job.table}"
    # One writer a core, as in the other peers. Otherwise each Kafka partition has its own files.
    rows = decode(read(spark, job), job, spark.table(table).schema).coalesce(2)
    writer = rows.writeStream.trigger(processingTime=f"{job.commit_ms} milliseconds").option(
        "checkpointLocation", str(Path("checkpoint").absolute())
    )
    if job.silver:
        rules = Path(__file__).with_name("silver.sql").read_text()
        query = writer.foreachBatch(
            partial(append_both, table, f"lake.{job.silver}", rules)
        ).start()
    else:
        query = writer.format("iceberg").options(**WRITE_OPTIONS).toTable(table)
    query.awaitTermination()


if __name__ == "__main__":
    main()
