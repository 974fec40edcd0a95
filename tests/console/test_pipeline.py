"""A pipeline's page."""

import pytest
from playwright.sync_api import expect

from console import MARKUP, rows
from served import Pipeline, Server


@pytest.fixture
def opened(console, url):
    console.open_pipeline(url)
    return console


def test_each_tables_health_is_what_pyiceberg_finds(opened, pipeline):
    shown = {row["Table"]: row for row in rows(opened.section("Tables"))}
    counts = {"n.t": "6", "n.shares": "2", "n.t_dead_letters": "2", "n.shares_dead_letters": "1"}
    assert {name: row["Rows"] for name, row in shown.items()} == counts
    assert shown["n.t"]["Partitioned by"] == "day(_kafka_timestamp)"
    with pipeline.catalog() as catalog:
        for name, row in shown.items():
            table = catalog.load_table(name)
            sizes = [task.file.file_size_in_bytes for task in table.scan().plan_files()]
            size = sum(sizes)
            assert row["Size"] == (f"{size} B" if size < 1024 else f"{size / 1024:.1f} KiB")
            assert row["Data files"] == row["Small files"] == str(len(sizes))
            assert row["Delete files"] == "0"
            assert row["Manifests"] == str(len(table.current_snapshot().manifests(table.io)))
            assert row["Snapshots"] == str(len(table.snapshots()))


def test_schema_history_has_the_added_column_first(opened):
    history = rows(opened.section("Schema history"))
    newest, *_, oldest = [row for row in history if row["Table"] == "n.t"]
    assert newest["Changes"] == "added coupon (string)"
    assert newest["First snapshot"].endswith(" ago")
    assert oldest["Changes"].endswith(" columns")
    assert "n.shares" in [row["Table"] for row in history]


def test_dead_letters_come_newest_first_as_text_or_else_hex(opened, pipeline):
    letters = rows(opened.section("Newest dead letters in n.t_dead_letters"))
    errors = pipeline.errors()
    assert [(row["Offset"], row["Value"], row["Error"]) for row in letters] == [
        ("7", "fffe", errors[7]),
        ("6", MARKUP, errors[6]),
    ]
    opened.assert_no_markup()


def test_a_derived_table_has_its_own_dead_letters_and_a_link_to_its_rows(opened):
    [letter] = rows(opened.section("Newest dead letters in n.shares_dead_letters"))
    assert letter["Offset"] == "2" and "zero" in letter["Error"]
    opened.page.get_by_role("link", name="n.shares", exact=True).click()
    assert sorted(row["share"] for row in rows(opened.query())) == ["12", "6"]


def test_rescued_fields_come_commonest_first_with_a_link_to_their_rows(opened):
    rescued = opened.section("Rescued fields")
    common, rare = rows(rescued)
    assert common == {"Path": "size", "Rows": "2"}
    assert MARKUP in rare["Path"] and rare["Rows"] == "1"
    opened.assert_no_markup()
    rescued.get_by_role("link", name="2 rows").click()
    assert sorted(row["id"] for row in rows(opened.query())) == ["4", "5"]


def test_only_tables_scroll_on_a_phone_and_they_keep_their_place(console, url):
    page = console.page
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 640})
    console.open_pipeline(url)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    grid = console.section("Tables").locator(".grid")
    grid.evaluate("grid => { grid.scrollLeft = 100; grid.id = 'before' }")
    page.clock.fast_forward(30_000)
    expect(page.locator("#before")).to_have_count(0)
    assert grid.evaluate("grid => grid.scrollLeft") == 100


def test_a_pipeline_without_tables_says_so_and_then_shows_them(console, tmp_path):
    pipeline = Pipeline(tmp_path)
    with Server(pipeline) as server:
        console.page.clock.install()
        console.open_pipeline(server.url)
        expect(console.section("Tables")).to_contain_text("None has been created yet.")
        expect(console.section("Dead letters")).to_contain_text("None.")

        for value in [{"n": 1}, {MARKUP: 1}]:
            pipeline.send(value)
            pipeline.catch_up()
        console.page.clock.fast_forward(30_000)
        assert [row["Rows"] for row in rows(console.section("Tables"))] == ["2"]
        assert MARKUP in rows(console.section("Schema history"))[0]["Changes"]
        console.assert_no_markup()


def test_an_unknown_pipeline_is_an_error(console, url):
    console.page.goto(f"{url}/#name=other&topic=other")
    expect(console.page.get_by_role("alert")).to_have_text("there is no such pipeline")
