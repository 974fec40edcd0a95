"""Writes Avro with fastavro, and says which row fastavro's reading of a message stands for."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from io import BytesIO
from typing import Any

import fastavro

from expected import scalar
from project import Row

_PYTHON_TYPES = {"boolean": bool, "int": int, "long": int, "float": float, "double": float}
_PYTHON_TYPES |= {"string": str, "bytes": bytes, "array": list, "map": dict}


def record(name: str, /, **fields: object) -> dict[str, Any]:
    listed = [{"name": field, "type": of} for field, of in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def array(items: object) -> dict[str, Any]:
    return {"type": "array", "items": items}


def mapping(values: object) -> dict[str, Any]:
    return {"type": "map", "values": values}


def logical(of: str, name: str, **more: object) -> dict[str, Any]:
    return {"type": of, "logicalType": name, **more}


def decimal(precision: int, scale: int) -> dict[str, Any]:
    return logical("bytes", "decimal", precision=precision, scale=scale)


def encode(schema: Any, datum: object) -> bytes:
    written = BytesIO()
    fastavro.schemaless_writer(written, schema, datum)
    return written.getvalue()


@dataclass(eq=False)
class TimeText:
    """Equal to any ISO 8601 spelling of the time."""

    value: time

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and time.fromisoformat(other) == self.value


class AvroOracle:
    """For a record without recursive or empty parts, in whose unions Python's types differ."""

    def __init__(self, schema: Any) -> None:
        self._named: dict[str, Any] = {}
        self._schema = fastavro.parse_schema(_without_durations(schema), self._named)

    def row(self, message: bytes) -> Row:
        datum = fastavro.schemaless_reader(BytesIO(message), self._schema, return_named_type=True)
        row: Row = self._cell(self._schema, datum)
        return row

    def _cell(self, schema: Any, datum: Any) -> Any:
        if datum is None:
            return None
        if isinstance(schema, list):
            return self._union([branch for branch in schema if branch != "null"], datum)
        match self._resolve(schema):
            case {"type": "record", "fields": fields}:
                return {f["name"]: self._cell(f["type"], datum[f["name"]]) for f in fields}
            case {"type": "array", "items": items}:
                return [self._cell(items, item) for item in datum]
            case {"type": "map", "values": values}:
                return {key: self._cell(values, value) for key, value in datum.items()}
            case {"logicalType": "timestamp-nanos" | "local-timestamp-nanos" as kind}:
                assert datum % 1000 == 0, "it would be rescued"
                epoch = datetime(1970, 1, 1, tzinfo=None if kind.startswith("local") else UTC)
                return scalar(epoch + timedelta(microseconds=datum // 1000))
        return TimeText(datum) if isinstance(datum, time) else scalar(datum)

    def _union(self, branches: list[Any], datum: Any) -> Any:
        name, value = datum if isinstance(datum, tuple) else (None, datum)
        if len(branches) == 1:
            return self._cell(branches[0], value)
        members = {}
        for branch in map(self._resolve, branches):
            if "name" in branch:
                member, is_chosen = branch["name"].rpartition(".")[2], branch["name"] == name
            else:
                member = branch["type"]
                is_chosen = name is None and type(value) is _PYTHON_TYPES[member]
            members[member] = self._cell(branch, value) if is_chosen else None
        return members

    def _resolve(self, schema: Any) -> Any:
        return self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema


def _without_durations(schema: Any) -> Any:
    """Their bytes are compared, since fastavro would take each month for thirty days."""
    if isinstance(schema, dict):
        kept = (item for item in schema.items() if item != ("logicalType", "duration"))
        return {key: _without_durations(part) for key, part in kept}
    return [_without_durations(part) for part in schema] if isinstance(schema, list) else schema
