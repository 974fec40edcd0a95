"""Runs SQL in a fresh DuckDB that never downloads anything."""

import sys
from pathlib import Path

import duckdb

from values import Row, to_rows

# `tests/services/install` puts the extensions inside the virtual environment.
_EXTENSIONS = Path(sys.prefix, "home", ".duckdb", "extensions")


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={"extension_directory": str(_EXTENSIONS), "autoinstall_known_extensions": False}
    )
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def fetch(connection: duckdb.DuckDBPyConnection, sql: str) -> list[Row]:
    result = connection.sql(sql)
    # A sum of integers is a HUGEINT, which Arrow would pass off as a decimal.
    huge = [name for name, kind, *_ in result.description if str(kind) == "HUGEINT"]
    rows = to_rows(result.to_arrow_table())
    for row in rows:
        for name in huge:
            if isinstance(digits := row[name], str):
                row[name] = int(digits)
    return rows
