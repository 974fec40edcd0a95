"""Expected values, in the JSON form in which `values.py` gives rows."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from values import primitive


@dataclass(eq=False)
class JsonText:
    """Equal to any text that parses to the value."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and bool(json.loads(other) == self.value)


def scalar(value: object) -> object:
    if not isinstance(value, datetime):
        return primitive(value)
    if value.tzinfo:
        return f"{scalar(value.astimezone(UTC).replace(tzinfo=None))}Z"
    return value.isoformat(timespec="microseconds")


def without_nulls(value: Any) -> Any:
    """For comparing rows of an older schema with a table that has since gained columns."""
    if isinstance(value, dict):
        return {name: without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
