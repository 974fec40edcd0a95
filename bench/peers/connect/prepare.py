"""Creates the sink's control topic, and writes Kafka Connect's settings in the current folder.

Usage: prepare.py JOB.json
"""

import sys
import uuid
from collections.abc import Mapping
from pathlib import Path

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from job import MAX_POLL_RECORDS, Job, brokers, catalog_properties


def worker_settings() -> dict[str, object]:
    return {
        "bootstrap.servers": brokers(),
        "listeners": "http://127.0.0.1:0",
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "consumer.max.poll.records": MAX_POLL_RECORDS,
        "offset.storage.file.filename": "offsets",
        # At the end of the topic, a task notices a request to commit only this often.
        "offset.flush.interval.ms": 500,
        # The default scans every class of every jar, which is slow.
        "plugin.discovery": "service_load",
    }


def sink_settings(job: Job, name: str) -> dict[str, object]:
    return {
        "name": name,
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": 2,
        "topics": job.topic,
        "iceberg.tables": job.table,
        "iceberg.control.topic": name,
        "iceberg.control.commit.interval-ms": job.commit_ms,
        # A task that misses the first request to commit would stall it for 30 seconds.
        "iceberg.control.commit.timeout-ms": 10_000,
        "iceberg.kafka.bootstrap.servers": brokers(),
        **{f"iceberg.catalog.{key}": value for key, value in catalog_properties().items()},
    }


def write(path: str, settings: Mapping[str, object]) -> None:
    Path(path).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


def main() -> None:
    job = Job.read(sys.argv[1])
    # The consumer group is named after the connector, so a new name starts at the first offset.
    name = f"peer-{uuid.uuid4().hex}"
    admin = AdminClient({"bootstrap.servers": brokers()})
    admin.create_topics([NewTopic(name, num_partitions=1)])[name].result()
    write("worker.properties", worker_settings())
    write("sink.properties", sink_settings(job, name))


if __name__ == "__main__":
    main()
