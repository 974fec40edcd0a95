"""Expected values, in the JSON form in which `values.py` gives rows."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID


@dataclass(eq=False)
class JsonText:
    """Equal to any text that parses to the value."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and bool(json.loads(other) == self.value)


def scalar(value: object) -> object:
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case bytes():
            return value.hex()
        case Decimal():
            return format(value, "f")
        case datetime() if value.tzinfo:
            return f"{scalar(value.astimezone(UTC).replace(tzinfo=None))}Z"
        case datetime() | time():
            return value.isoformat(timespec="microseconds")
        case date() | UUID():
            return str(value)
    return value


def without_nulls(value: Any) -> Any:
    """For comparing rows of an older schema with a table that has since gained columns."""
    if isinstance(value, dict):
        return {name: without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
