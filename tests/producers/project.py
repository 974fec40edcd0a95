"""A folder with a config of one local pipeline, and the `frazil` commands that run in it."""

import json
import os
import subprocess
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.schema import Schema
from pyiceberg.types import IcebergType, ListType, MapType, StructType

import duckdb_engine
from environment import frazil_program, setting
from request import CATALOG_NAME, Local, Request
from values import to_rows

TABLE = "n.t"
Row = dict[str, Any]


@dataclass(frozen=True)
class Record:
    value: bytes | None
    key: bytes | None = None
    # What Lambda's registry integration adds: a data format and a schema id.
    value_schema: tuple[str, object] | None = None
    key_schema: tuple[str, object] | None = None


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = folder / "frazil-data" / "catalog.db"
        self.environment: dict[str, str] = {}
        self.seconds_allowed = 60
        self._next_offset = 0

    def configure(
        self, registry: Mapping[str, object] | None = None, topic: str = "t", **pipeline: object
    ) -> None:
        sections = {
            "[kafka]": {
                "bootstrap_servers": setting("FRAZIL_TEST_KAFKA"),
                # Each run would else wait out a fetch at the topic's end.
                "properties": {"fetch.wait.max.ms": "10"},
            },
            "[schema_registry]": registry,
            "[[pipeline]]": {"topic": topic, "table": TABLE, **pipeline},
        }
        lines = []
        for header, keys in sections.items():
            if keys:
                lines += [header, *(f"{key} = {_toml(value)}" for key, value in keys.items())]
        self.write("frazil.toml", "\n".join(lines) + "\n")

    def configure_bare_avro(self, schema: object, **pipeline: Any) -> None:
        file = self.write("value.avsc", json.dumps(schema))
        self.configure(format="avro", schema_file=file, framing=False, **pipeline)

    def configure_bare_protobuf(self, text: str, **pipeline: Any) -> None:
        file = self.write("value.proto", text)
        self.configure(format="protobuf", schema_file=file, framing=False, **pipeline)

    def write(self, name: str, text: str) -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return name

    def succeed(self, *arguments: str) -> str:
        status, output = self._run(arguments)
        assert status == 0, output
        return output

    def fail(self, *arguments: str) -> str:
        status, output = self._run(arguments)
        assert status > 0 and "panicked" not in output, f"status {status}: {output}"
        return output

    def event(self, records: Sequence[Record | bytes | None]) -> str:
        """Writes a Lambda event that holds the next offsets, and returns the file's name."""
        first = self._next_offset
        self._next_offset += len(records)
        listed = [
            _event_record(record if isinstance(record, Record) else Record(record), offset)
            for offset, record in enumerate(records, first)
        ]
        event = {"eventSource": "SelfManagedKafka", "records": {"t-0": listed}}
        return self.write(f"event-{first}.json", json.dumps(event))

    def take(self, records: Sequence[Record | bytes | None]) -> None:
        """Ingests one batch in a new process, and commits it."""
        self.take_events(self.event(records))

    def take_events(self, *files: str) -> None:
        self.succeed("ingest", *files)
        self.succeed("commit")

    def catalog(self) -> Catalog:
        self.database.parent.mkdir(exist_ok=True)
        warehouse = (self.database.parent / "warehouse").as_uri()
        return SqlCatalog(CATALOG_NAME, uri=f"sqlite:///{self.database}", warehouse=warehouse)

    def whole_rows(self, table: str = TABLE) -> list[Row]:
        """As PyIceberg reads them, in the JSON form of `values.py`."""
        with self.catalog() as catalog:
            try:
                return in_order(to_rows(catalog.load_table(table).scan().to_arrow()))
            except NoSuchTableError:
                return []

    def rows(self) -> list[Row]:
        return [payload(row) for row in self.whole_rows()]

    def duckdb_rows(self) -> list[Row]:
        """For null maps, some of which PyIceberg takes for empty ones."""
        rows = duckdb_engine.query(Request(Local(self.database), "n", "t", None, None))
        return [payload(row) for row in in_order(rows)]

    def dead_letters(self) -> list[Row]:
        return self.whole_rows(f"{TABLE}_dead_letters")

    def errors(self) -> dict[int, str]:
        """Each dead letter's cause, by offset."""
        return {row["_kafka_offset"]: row["error"] for row in self.dead_letters()}

    def only_rows(self) -> list[Row]:
        """The rows, of a pipeline that must have no dead letters."""
        errors = self.errors()
        assert not errors, errors
        return self.rows()

    def types(self) -> Row:
        with self.catalog() as catalog:
            return types_of(catalog.load_table(TABLE).schema())

    def process_options(self, **variables: str) -> dict[str, Any]:
        """What `subprocess` needs to run `frazil` in this project."""
        own = {"FRAZIL_CONFIG": "frazil.toml", **self.environment, **variables}
        return {"cwd": self.folder, "env": os.environ | own}

    def _run(self, arguments: Sequence[str]) -> tuple[int, str]:
        ended = subprocess.run(
            [frazil_program(), *arguments],
            **self.process_options(),
            capture_output=True,
            text=True,
            timeout=self.seconds_allowed,
        )
        return ended.returncode, ended.stdout + ended.stderr


def in_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row["_kafka_partition"], row["_kafka_offset"]))


def payload(row: Row) -> Row:
    """Without the `_kafka_` columns, and with `_rescued` parsed, where it holds anything."""
    kept = {name: value for name, value in row.items() if not name.startswith("_kafka_")}
    rescued = kept.pop("_rescued")
    return kept if rescued is None else {**kept, "_rescued": json.loads(rescued)}


def types_of(schema: Schema) -> Row:
    """Of the records' own columns."""
    added = ("_kafka_", "_rescued")
    return {f.name: _spell(f.field_type) for f in schema.fields if not f.name.startswith(added)}


def _spell(of: IcebergType) -> object:
    if isinstance(of, StructType):
        return {field.name: _spell(field.field_type) for field in of.fields}
    if isinstance(of, ListType):
        return [_spell(of.element_type)]
    if isinstance(of, MapType):
        return (_spell(of.key_type), _spell(of.value_type))
    return str(of)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)


def _event_record(record: Record, offset: int) -> dict[str, object]:
    fields: dict[str, object] = {
        "topic": "t",
        "partition": 0,
        "offset": offset,
        "timestamp": 1_700_000_000_000 + offset,
        "timestampType": "CREATE_TIME",
        "headers": [],
    }
    parts = [("key", record.key, record.key_schema), ("value", record.value, record.value_schema)]
    for name, content, schema in parts:
        fields[name] = None if content is None else b64encode(content).decode()
        if schema:
            fields[f"{name}SchemaMetadata"] = {"dataFormat": schema[0], "schemaId": str(schema[1])}
    return fields
