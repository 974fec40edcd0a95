"""Runs dbt over the Iceberg tables, into a DuckDB file."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb


def build(project: Path, database: Path, bronze_metadata: str, silver_metadata: str) -> None:
    environment = {
        **os.environ,
        "TAXI_BRONZE_METADATA": bronze_metadata,
        "TAXI_SILVER_METADATA": silver_metadata,
        "TAXI_DATABASE": str(database),
        "TAXI_EXTENSIONS": str(Path(sys.prefix, ".duckdb", "extensions")),
        "DBT_TARGET_PATH": str(database.parent / "dbt"),
        "DBT_LOG_PATH": str(database.parent / "dbt"),
    }
    # The flag outranks the caller's environment, which outranks the project's own setting.
    command = [str(Path(sys.prefix, "bin", "dbt")), "build", "--no-send-anonymous-usage-stats"]
    command += ["--project-dir", str(project), "--profiles-dir", str(project)]
    subprocess.run(command, env=environment, check=True)


def rows(database: Path) -> dict[str, int]:
    with duckdb.connect(database, read_only=True) as connection:
        tables = connection.sql("SELECT table_name FROM duckdb_tables() ORDER BY 1").fetchall()
        return {f"gold.{name}": len(connection.table(name)) for (name,) in tables}
