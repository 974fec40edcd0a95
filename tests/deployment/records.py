"""Records for the deployed functions, and the events in which Lambda would deliver them."""

import gzip
import json
import os
import random
from base64 import b64encode
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

PARTITIONS = 3
# Under Lambda's 6 MiB, as base64.
TRIPS_PER_EVENT = 7500


def trips() -> tuple[list[bytes], Decimal]:
    """The trips and their `sum(total_amount)`: real ones where there is outside data."""
    if data := os.environ.get("FRAZIL_TEST_DATA"):
        lines = gzip.decompress((Path(data) / "taxi-trips.jsonl.gz").read_bytes()).splitlines()
        assert len(lines) == 240_000
        return lines, Decimal("4695751.06")
    print("FRAZIL_TEST_DATA is not set: using made-up trips")
    rng = random.Random(1)
    amounts = [Decimal(rng.randrange(330, 9000)).scaleb(-2) for _ in range(60_000)]
    lines = [f'{{"VendorID":2,"total_amount":{amount}}}'.encode() for amount in amounts]
    return lines, sum(amounts, Decimal())


def noise(count: int, size: int) -> list[bytes]:
    """Records that do not compress below `size` bytes."""
    rng = random.Random(2)
    return [json.dumps({"noise": rng.randbytes(size).hex()}).encode() for _ in range(count)]


def events(
    topic: str, values: Sequence[bytes], span: range, per_event: int = TRIPS_PER_EVENT
) -> Iterator[dict[str, Any]]:
    """A value's place in `values` fixes its partition and offset, however events are cut."""
    for start in span[::per_event]:
        records: dict[str, list[dict[str, Any]]] = {}
        for index in range(start, min(start + per_event, span.stop)):
            offset, partition = divmod(index, PARTITIONS)
            record = {
                "topic": topic,
                "partition": partition,
                "offset": offset,
                "timestamp": 1_790_000_000_000 + index,
                "timestampType": "CREATE_TIME",
                "value": b64encode(values[index]).decode(),
                "headers": [],
            }
            records.setdefault(f"{topic}-{partition}", []).append(record)
        yield {"eventSource": "SelfManagedKafka", "records": records}
