"""The job file, and the services that it runs against."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

# Ten times the client's default, so that the work of each poll is spread over more records.
# FlinkJob.java has the same number.
MAX_POLL_RECORDS = 5000


@dataclass(frozen=True)
class Job:
    topic: str
    table: str
    format: str
    commit_seconds: float
    avro_schema: dict[str, Any] | None = None
    batch_records: int | None = None
    upsert: bool = False
    silver: str | None = None

    @classmethod
    def read(cls, path: str) -> Self:
        job = cls(**json.loads(Path(path).read_text()))
        if job.format not in ("json", "avro"):
            raise ValueError(f"{path}: format must be json or avro")
        if job.format == "avro" and job.avro_schema is None:
            raise ValueError(f"{path}: format avro needs avro_schema")
        return job

    @property
    def commit_ms(self) -> int:
        return round(self.commit_seconds * 1000)


def brokers() -> str:
    return os.environ["FRAZIL_TEST_KAFKA"]


def catalog_properties() -> dict[str, str]:
    return {
        "type": "rest",
        "uri": os.environ["FRAZIL_TEST_REST"],
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL_S3"],
        "s3.path-style-access": "true",
    }
