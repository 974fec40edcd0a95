"""Reads Iceberg tables with an independent engine, for the Rust tests.

Usage, under `tests/services/with-services`:

    $FRAZIL_TEST_PYTHON tests/readers/read.py pyiceberg|duckdb|spark

Each line of stdin is a JSON request (see `request.py`). Each gets one line of stdout:
`{"rows": [{column: value}]}` (see `values.py`) or `{"error": message}`.
"""

import argparse
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import TextIO

from request import Request
from values import Row

Query = Callable[[Request], list[Row]]


def take_stdout() -> TextIO:
    """Returns the only handle on stdout. What libraries and the JVM print goes to stderr."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return replies


def answer(query: Query, line: bytes) -> str:
    try:
        return json.dumps({"rows": query(Request.parse(line))}, allow_nan=False)
    except Exception as error:
        return json.dumps({"error": f"{type(error).__name__}: {error}"})


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers queries on Iceberg tables.")
    parser.add_argument("engine", choices=["pyiceberg", "duckdb", "spark"])
    engine = parser.parse_args().engine

    replies = take_stdout()
    # Importing an engine takes seconds, so only the one in use is imported.
    query: Query = importlib.import_module(f"{engine}_engine").query
    for line in sys.stdin.buffer:
        print(answer(query, line), file=replies, flush=True)


if __name__ == "__main__":
    main()
