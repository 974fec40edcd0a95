"""Frazil follows a busy database, is killed along the way, and ends with the same rows."""

import json
import random
import time
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table.snapshots import Snapshot

import mirror
import postgres
from connect import Debezium
from environment import frazil_program, setting
from processes import PATIENCE_SECONDS, Background
from project import Project
from pyiceberg_engine import open_catalog
from request import Rest

HERE = Path(__file__).parent
VERSIONS = (2, 3)
PARTITIONS = {
    "pgbench_accounts": 3,
    "pgbench_tellers": 1,
    "pgbench_branches": 1,
    "kinds": 1,
    "stock": 2,
    "sessions": 1,
}
BUSIEST = ("pgbench_accounts", "kinds")
TOASTED = ("words", "bytes", "document", "numbers", "labels")

# One goes with each life of `frazil run`.
CHANGES = (
    """
    CALL add_plain(51, 100);
    CALL add_extremes(211);
    CALL add_toasted(111, 120);
    UPDATE kinds SET counter = counter + 1 WHERE id > 100;
    DELETE FROM pgbench_accounts WHERE aid % 1000 = 0;
    """,
    """
    DELETE FROM kinds WHERE id IN (7, 57, 103, 113);
    UPDATE kinds SET id = 1101 WHERE id = 101;
    UPDATE kinds SET words = NULL, numbers = '{1}' WHERE id = 102;
    UPDATE stock SET shop = 'w' WHERE shop = 's' AND item <= 5;
    """,
    """
    ALTER TABLE kinds ADD COLUMN note text;
    UPDATE kinds SET note = 'added' WHERE id IN (1, 104, 1101);
    TRUNCATE sessions;
    """,
    """
    ALTER TABLE kinds ALTER COLUMN counter TYPE bigint;
    UPDATE kinds SET counter = counter + 5000000000 WHERE id IN (2, 105);
    BEGIN;
    CALL add_toasted(121, 122);
    UPDATE kinds SET id = 1121 WHERE id = 121;
    UPDATE kinds SET id = 2121 WHERE id = 1121;
    UPDATE kinds SET id = 101 WHERE id = 1101;
    COMMIT;
    """,
    """
    CALL add_plain(103, 103);
    UPDATE kinds SET counter = counter + 1 WHERE id > 100;
    DELETE FROM stock WHERE shop = 's' AND item > 15;
    """,
)


def test_the_tables_end_equal_to_their_sources(debezium: Debezium, project: Project) -> None:
    database = debezium.database
    database.run("pgbench", "--initialize", "--scale=1")
    database.execute((HERE / "schema.sql").read_text(encoding="utf-8"))
    project.seconds_allowed = PATIENCE_SECONDS

    with debezium.following(PARTITIONS):
        debezium.wait_for_slot()
        with start_pgbench(debezium, project) as pgbench:
            # This table comes first in the snapshot, so the kill falls in the middle of that.
            live_and_die(debezium, project, CHANGES[0], ["pgbench_accounts"])
            # A snapshot finds a table empty if it was truncated or rewritten meanwhile.
            debezium.catch_up()
            for change in CHANGES[1:]:
                live_and_die(debezium, project, change, BUSIEST)
            pgbench.check_running()
        wait_for_pgbench_to_leave(debezium)
        debezium.catch_up()

    for column in TOASTED:
        stored_apart = f"pg_column_toast_chunk_id({column}) IS NOT NULL"
        assert database.value(f"SELECT count(*) FROM kinds WHERE {stored_apart}") >= 15, column

    # The run would else end by compacting, and leave the engines no deletes to apply.
    configure(debezium, project, maintenance=False)
    project.succeed("run", "--until-end")
    sources = [database.table(name) for name in PARTITIONS]
    delete_files = {table: delete_files_of(table) for table in mirrors(debezium, BUSIEST)}
    assert all(delete_files.values()), delete_files
    check(debezium, sources)

    configure(debezium, project)
    project.succeed("compact")
    for table, before in delete_files.items():
        assert delete_files_of(table) < before, table
    check(debezium, sources)


def namespace(debezium: Debezium, version: int) -> str:
    return f"{debezium.database.name}_v{version}"


def mirrors(debezium: Debezium, tables: Sequence[str]) -> list[str]:
    return [f"{namespace(debezium, version)}.{table}" for version in VERSIONS for table in tables]


def configure(debezium: Debezium, project: Project, maintenance: bool = True) -> None:
    config = f"""
        [catalog]
        type = "rest"
        uri = "{setting("FRAZIL_TEST_REST")}"
        maintains_tables = {json.dumps(not maintenance)}

        [kafka]
        bootstrap_servers = "{setting("FRAZIL_TEST_KAFKA")}"
    """
    for version in VERSIONS:
        config += f"""
            [[pipeline]]
            topic = {json.dumps([debezium.topic(table) for table in PARTITIONS])}
            table = "{namespace(debezium, version)}.{{table}}"
            format = "debezium"
            format_version = {version}
            batch_window = "500ms"
            commit_interval = "1s"
            # A new group does not wait for the session of a killed member to end.
            consumer_group = "{uuid4()}"

            [pipeline.override."{debezium.topic("kinds")}"]
            partition_by = ["bucket(4, id)"]
        """
    project.write("frazil.toml", config)


def start_pgbench(debezium: Debezium, project: Project) -> Background:
    scripts = ("--builtin=tpcb-like", f"--file={HERE / 'churn.sql'}")
    command = debezium.database.command("pgbench", "-n", "--rate=40", "--time=3600", *scripts)
    return Background(command, project.folder / "pgbench.log", env=postgres.environment())


def wait_for_pgbench_to_leave(debezium: Debezium) -> None:
    """Its last commit may still be on the way."""
    debezium.database.execute("""
        SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE application_name = 'pgbench' AND datname = current_database()
    """)


def live_and_die(debezium: Debezium, project: Project, change: str, watched: Sequence[str]) -> None:
    """Kills `frazil run` at some moment after it has committed to the watched tables."""
    configure(debezium, project)
    before = {table: snapshot_of(table) for table in mirrors(debezium, watched)}
    log = project.folder / "frazil.log"
    with Background([frazil_program(), "run"], log, **project.process_options()) as frazil:
        debezium.database.execute(change)
        frazil.wait_until(
            f"there are commits to {watched}",
            lambda: all(snapshot_of(table) != snapshot for table, snapshot in before.items()),
        )
        time.sleep(random.uniform(0, 2))
        frazil.check_running()


def snapshot_of(table: str) -> Snapshot | None:
    with open_catalog(Rest()) as catalog:
        try:
            return catalog.load_table(table).current_snapshot()
        except NoSuchTableError:
            return None


def delete_files_of(table: str) -> int:
    snapshot = snapshot_of(table)
    assert snapshot and snapshot.summary, table
    return int(snapshot.summary.additional_properties["total-delete-files"])


def check(debezium: Debezium, sources: list[postgres.Table]) -> None:
    for version in VERSIONS:
        for source in sources:
            name = f"{namespace(debezium, version)}.{source.name}"
            with open_catalog(Rest()) as catalog:
                assert catalog.load_table(name).format_version == version
            mirror.check(Rest(), name, source)
