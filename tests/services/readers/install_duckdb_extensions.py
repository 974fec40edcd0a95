"""Copies DuckDB's extensions from their wheels into `$HOME/.duckdb`."""

from duckdb_extensions import import_extension

for name in ("avro", "httpfs", "iceberg"):
    import_extension(name)
