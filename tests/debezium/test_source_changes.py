"""Changes that a stream does not explain stop the pipeline, which names the command to run."""

from collections.abc import Iterator
from dataclasses import dataclass

import pytest

import mirror
from connect import Debezium
from project import TABLE, Project
from request import Local


@dataclass(frozen=True)
class Items:
    """A small table and its mirror."""

    debezium: Debezium
    project: Project

    def change(self, script: str) -> None:
        self.debezium.database.execute(script)
        self.debezium.catch_up()

    def stops_naming(self, *words: str) -> None:
        # The second run shows that the first did not get past the change.
        for _ in range(2):
            message = self.project.fail("run", "--until-end")
            assert all(word in message for word in words), message

    def ends_equal(self) -> None:
        self.project.succeed("run", "--until-end")
        source = self.debezium.database.table("items")
        mirror.check(Local(self.project.database), TABLE, source, ["PyIceberg", "DuckDB"])

    def goes_on(self) -> None:
        self.ends_equal()
        self.change(
            "UPDATE items SET shop = shop + 10 WHERE id = 1; DELETE FROM items WHERE id = 4"
        )
        self.ends_equal()


@pytest.fixture
def items(debezium: Debezium, project: Project) -> Iterator[Items]:
    debezium.database.execute("""
        CREATE TABLE items (id int PRIMARY KEY, shop int NOT NULL, name text, code int);
        INSERT INTO items SELECT n, n % 2, 'item ' || n, n * 100 FROM generate_series(1, 5) n;
    """)
    project.configure(topic=debezium.topic("items"), format="debezium")
    with debezium.following({"items": 1}):
        debezium.catch_up()
        mirrored = Items(debezium, project)
        mirrored.ends_equal()
        yield mirrored


def test_a_renamed_column_keeps_its_values(items: Items) -> None:
    items.change("""
        UPDATE items SET name = 'just before' WHERE id = 3;
        ALTER TABLE items RENAME COLUMN name TO title;
        UPDATE items SET title = 'just after' WHERE id = 2;
    """)
    items.stops_naming(f"frazil alter {TABLE} --rename name title")
    items.project.succeed("alter", TABLE, "--rename", "name", "title")
    items.goes_on()


def test_a_dropped_column_goes(items: Items) -> None:
    items.change("""
        UPDATE items SET name = 'just before' WHERE id = 3;
        ALTER TABLE items DROP COLUMN name;
        UPDATE items SET code = 7 WHERE id = 2;
    """)
    items.stops_naming(f"frazil alter {TABLE} --drop name")
    items.project.succeed("alter", TABLE, "--drop", "name")
    items.goes_on()


def test_a_new_column_with_a_default_is_filled_in_older_rows(items: Items) -> None:
    items.change("""
        UPDATE items SET name = 'just before' WHERE id = 3;
        ALTER TABLE items ADD COLUMN tier text DEFAULT 'basic';
        UPDATE items SET tier = 'gold' WHERE id = 2;
    """)
    items.stops_naming(f"frazil alter {TABLE} --fill tier")
    items.project.succeed("alter", TABLE, "--fill", "tier", "basic")
    items.goes_on()


def test_a_number_that_became_text_is_retyped(items: Items) -> None:
    items.change("""
        UPDATE items SET code = 7 WHERE id = 3;
        ALTER TABLE items ALTER COLUMN code TYPE text;
        UPDATE items SET code = 'N1 9GU' WHERE id = 2;
    """)
    items.stops_naming(f"frazil retype {TABLE} code string")
    items.project.succeed("retype", TABLE, "code", "string")
    items.goes_on()


def test_a_fresh_snapshot_after_a_lost_slot_replaces_the_rows(items: Items) -> None:
    items.change("UPDATE items SET name = 'just before' WHERE id = 3")
    with items.debezium.slot_lost():
        items.debezium.database.execute("""
            DELETE FROM items WHERE id = 2;
            UPDATE items SET name = 'unseen' WHERE id = 5;
        """)
    items.stops_naming(f"frazil alter {TABLE} --snapshot replace")
    items.project.succeed("alter", TABLE, "--snapshot", "replace")
    items.goes_on()


def test_a_changed_primary_key_is_adopted(items: Items) -> None:
    items.change("""
        ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (shop, id);
        INSERT INTO items VALUES (2, 7, 'same id in another shop', 0);
    """)
    items.stops_naming(f"frazil alter {TABLE} --rekey")
    items.project.succeed("alter", TABLE, "--rekey")
    with items.debezium.slot_lost():
        items.debezium.database.execute("DELETE FROM items WHERE id = 3")
    items.stops_naming(f"frazil alter {TABLE} --snapshot replace")
    items.project.succeed("alter", TABLE, "--snapshot", "replace")
    items.goes_on()


def test_a_keyless_table_gets_a_clear_message(debezium: Debezium, project: Project) -> None:
    debezium.database.run("pgbench", "--initialize", "--init-steps=tp")
    debezium.database.execute("INSERT INTO pgbench_history VALUES (1, 1, 1, 5, now())")
    with debezium.following({"pgbench_history": 1}):
        debezium.catch_up()

    topic = debezium.topic("pgbench_history")
    project.configure(topic=topic, format="debezium")
    message = project.fail("run", "--until-end")
    assert "primary key" in message and "append" in message, message

    project.configure(topic=topic, format="debezium", mode="append")
    project.succeed("run", "--until-end")
    assert [row["delta"] for row in project.only_rows()] == [5]
