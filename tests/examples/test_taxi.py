"""Runs examples/taxi, and compares its tables with what DuckDB makes of the raw JSON."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from duckdb import DuckDBPyConnection

import duckdb_sql
from environment import frazil_program, setting

HERE = Path(__file__).parent
EXAMPLE = HERE.parent.parent / "examples/taxi"
FRAZIL = frazil_program()
KAFKA_COLUMNS = "_kafka_partition, _kafka_offset, _kafka_generation, _kafka_timestamp"


@pytest.fixture
def db() -> Iterator[DuckDBPyConnection]:
    with duckdb_sql.connect() as connection:
        connection.execute("LOAD avro; LOAD iceberg")
        yield connection


def test_trips_go_through_kafka_to_gold(db: DuckDBPyConnection, tmp_path: Path) -> None:
    data = os.environ.get("FRAZIL_TEST_DATA")
    file = Path(data, "taxi-trips.jsonl.gz") if data else tmp_path / "trips.jsonl"
    result = run(tmp_path, "--kafka", setting("FRAZIL_TEST_KAFKA"), *([file] if data else []))

    assert result.returncode == 0, result.stdout
    check_tables(db, tmp_path, file, "2019-01-01", "2019-01-31")
    assert len(db.sql("FROM bronze WHERE _kafka_partition < 0")) == 0
    if data:
        assert (len(db.table("bronze")), len(db.table("silver"))) == (240_000, 9_993)


def test_a_second_run_without_kafka_starts_over(db: DuckDBPyConnection, tmp_path: Path) -> None:
    out, old = tmp_path / "the cabbie's tables", tmp_path / "old.jsonl"
    old.write_text('{"tpep_pickup_datetime": "2009-01-01T00:00:00"}\n')
    result = run(out, old)
    assert result.returncode == 1 and "No valid trip" in result.stdout, result.stdout

    result = run(out, "--pickups", "2019-02-01", "2019-02-15")

    assert result.returncode == 0, result.stdout
    check_tables(db, out, out / "trips.jsonl", "2019-02-01", "2019-02-14")
    for column in ("vendor_id", "avg_speed_mph", "cost_per_mile", "tip_percentage"):
        assert len(db.sql(f"FROM silver WHERE {column} IS NULL")) > 0, f"no trip lacks {column}"


def test_a_folder_of_other_files_is_left_alone(tmp_path: Path) -> None:
    (tmp_path / "notes").touch()
    result = run(tmp_path)
    assert result.returncode == 1 and "holds other files" in result.stdout, result.stdout
    assert [file.name for file in tmp_path.iterdir()] == ["notes"]


def run(out: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [EXAMPLE / "run", "--out", out, *arguments],
        env={**os.environ, "FRAZIL": str(FRAZIL), "TAXI_KAFKA": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def check_tables(db: DuckDBPyConnection, out: Path, file: Path, first: str, last: str) -> None:
    load_iceberg_tables(db, out)
    db.execute(
        f"CREATE TABLE expected AS {(HERE / 'expected_silver.sql').read_text()}",
        {"file": str(file), "first_day": first, "last_day": last},
    )
    lines = db.execute("SELECT count(*) FROM read_ndjson_objects(?)", [str(file)]).fetchall()
    assert lines == [(len(db.table("bronze")),)]
    check_silver(db)
    check_gold(db, out)


def load_iceberg_tables(db: DuckDBPyConnection, out: Path) -> None:
    status = subprocess.check_output([FRAZIL, "status", "--json", "-c", out / "frazil.toml"])
    (pipeline,) = json.loads(status)["pipelines"]
    silver = pipeline["derived"]["silver.cleaned_trips"]["table"]
    for name, table in {"bronze": pipeline["main"], "silver": silver}.items():
        db.execute(f"CREATE TABLE {name} AS FROM iceberg_scan(?)", [table["metadata_location"]])


def check_silver(db: DuckDBPyConnection) -> None:
    silver, expected = (
        db.sql(f"SELECT * EXCLUDE ({KAFKA_COLUMNS}) FROM silver"),
        db.table("expected"),
    )
    assert silver.description == expected.description
    assert len(silver) == len(expected) > 0
    assert silver.except_(expected).limit(3).fetchall() == []
    assert expected.except_(silver).limit(3).fetchall() == []


def check_gold(db: DuckDBPyConnection, out: Path) -> None:
    results = json.loads((out / "dbt/run_results.json").read_text())
    assert {result["status"] for result in results["results"]} == {"success", "pass"}
    assert results["args"]["send_anonymous_usage_stats"] is False

    database = str(out / "gold.duckdb").replace("'", "''")
    db.execute(f"ATTACH '{database}' AS gold (READ_ONLY)")
    daily = db.sql("SELECT date_day, trips, revenue FROM gold.mart_daily_revenue ORDER BY 1")
    expected = db.sql("""
        SELECT pickup_date, count(*), sum(total_amount)
        FROM (SELECT DISTINCT trip_id, pickup_date, total_amount FROM expected)
        GROUP BY 1 ORDER BY 1
    """)
    assert daily.fetchall() == expected.fetchall()
