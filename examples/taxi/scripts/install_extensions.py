"""Copies DuckDB's extensions from their wheels into `$HOME/.duckdb`."""

from duckdb_extensions import import_extension

for name in ("avro", "iceberg"):
    import_extension(name)
