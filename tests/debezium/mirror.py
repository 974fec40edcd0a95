"""Compares an Iceberg table with its source."""

from collections.abc import Callable, Iterable

import duckdb_engine
import pyiceberg_engine
import spark_engine
from postgres import Table
from project import Row, types_of
from request import Catalog, Request

ENGINES: dict[str, Callable[[Request], list[Row]]] = {
    "PyIceberg": pyiceberg_engine.query,
    "DuckDB": duckdb_engine.query,
    "Spark": spark_engine.query,
}


def check(catalog: Catalog, name: str, source: Table, engines: Iterable[str] = ENGINES) -> None:
    """The table has the source's columns, key and rows, and nothing was set aside."""
    with pyiceberg_engine.open_catalog(catalog) as opened:
        if opened.table_exists(f"{name}_dead_letters"):
            letters = opened.load_table(f"{name}_dead_letters").scan().to_arrow()
            assert not letters, f"{name} has dead letters: {letters['error'].to_pylist()[:5]}"
        schema = opened.load_table(name).schema()

    assert types_of(schema) == source.types, name
    assert schema.identifier_field_names() == set(source.key), name

    namespace, _, table = name.rpartition(".")
    sql = f"SELECT {', '.join(source.types)}, _rescued FROM t"
    for engine in engines:
        rows = ENGINES[engine](Request(catalog, namespace, table, sql, None))
        differences = _differences(source, rows)
        if differences:
            shown = "\n".join(differences[:10])
            raise AssertionError(f"{name} in {engine} has {len(differences)} faults:\n{shown}")


def _differences(source: Table, rows: list[Row]) -> list[str]:
    def key_of(row: Row) -> tuple[object, ...]:
        return tuple(row[column] for column in source.key)

    unseen = {key_of(row): row for row in source.rows}
    found = []
    for row in rows:
        key = key_of(row)
        if key not in unseen:
            found.append(f"{key} is repeated, or is not in the source")
            continue
        for column, value in {**unseen.pop(key), "_rescued": None}.items():
            if row[column] != value:
                found.append(f"{key}: {column} is {row[column]!r:.80}, and not {value!r:.80}")
    return found + [f"{key} is missing" for key in unseen]
