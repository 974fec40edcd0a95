"""Turns Arrow into JSON values that are the same whichever engine read them.

| Type                | JSON                                                         |
|---------------------|--------------------------------------------------------------|
| float               | a number, or "NaN", "Infinity" or "-Infinity"                |
| decimal             | "250.00"                                                     |
| binary, fixed       | lower-case hex                                               |
| date, time          | "2024-01-31", "23:59:59.000000"                              |
| timestamp           | "2024-01-31T23:59:59.000000", in UTC and with "Z" when zoned |
| uuid                | text                                                         |
| struct, map, list   | an object, an object with its keys as text, an array         |

A timestamp has nine decimals only if it would lose nanoseconds with six.
"""

import json
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None
type Row = dict[str, Json]

_EPOCH = datetime(1970, 1, 1)
_NANOSECONDS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def to_rows(table: pa.Table) -> list[Row]:
    names = table.column_names
    if len(set(names)) < len(names):
        raise ValueError(f"columns need distinct names, but they are {names}")
    columns = [[_to_json(scalar) for scalar in column] for column in table.columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _to_json(scalar: pa.Scalar) -> Json:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.StructScalar):
        return {name: _to_json(field) for name, field in scalar.items()}
    # A map is also a list, so it comes first.
    if isinstance(scalar, pa.MapScalar):
        return {_key(entry[0]): _to_json(entry[1]) for entry in scalar.values}
    if isinstance(scalar, pa.ListScalar):
        return [_to_json(element) for element in scalar.values]
    if isinstance(scalar, pa.TimestampScalar):
        return _timestamp(scalar)
    return primitive(scalar.as_py())


def _key(scalar: pa.Scalar) -> str:
    key = _to_json(scalar)
    return key if isinstance(key, str) else json.dumps(key)


def _timestamp(scalar: pa.TimestampScalar) -> str:
    micros, nanos = divmod(scalar.value * _NANOSECONDS_PER[scalar.type.unit], 1000)
    text = (_EPOCH + timedelta(microseconds=micros)).isoformat(timespec="microseconds")
    return text + (f"{nanos:03}" if nanos else "") + ("Z" if scalar.type.tz else "")


def primitive(value: object) -> Json:
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case bool() | int() | float() | str():
            return value
        case Decimal():
            return format(value, "f")
        case bytes():
            return value.hex()
        case date():
            return value.isoformat()
        case time():
            return value.isoformat(timespec="microseconds")
        case UUID():
            return str(value)
        case _:
            raise TypeError(f"no JSON form for {value!r}")
