"""The SQL box."""

import pytest
from playwright.sync_api import expect

from console import MARKUP, rows


@pytest.fixture
def box(console, url):
    console.open_sql(url)
    return console


def test_the_suggested_query_runs_from_the_keyboard(box):
    box.page.get_by_label("SQL").press("Control+Enter")
    result = box.page.locator("#result")
    assert rows(result) == [{"count(*)": "6"}]
    expect(result).to_contain_text("1 row in")


def test_64_bit_integers_keep_their_digits(box):
    result = box.query('SELECT id, "user" FROM n.t WHERE n IN (1, 2) ORDER BY n')
    assert rows(result) == [
        {"id": "9223372036854775807", "user": '{"id":9007199254740993}'},
        {"id": "-9223372036854775808", "user": "null"},
    ]


def test_only_a_result_that_is_cut_short_has_a_warning(box):
    for asked, warnings in [(21, 1), (20, 0)]:
        result = box.query(f"SELECT value FROM generate_series(1, {asked})")
        assert [row["value"] for row in rows(result)] == [str(n) for n in range(1, 21)]
        expect(result.get_by_text("has more rows")).to_have_count(warnings)


def test_an_error_takes_the_place_of_the_rows_and_a_reload_keeps_the_query(box):
    assert rows(box.query("SELECT 1 AS one")) == [{"one": "1"}]
    sql = "SELECT missing, '#&+%' FROM n.t"
    result = box.query(sql)
    expect(result.locator(".notice")).to_contain_text("missing")
    expect(result.locator("table")).to_have_count(0)
    box.page.reload()
    expect(box.page.get_by_label("SQL")).to_have_value(sql)


def test_markup_in_a_value_and_in_a_fields_name_stays_text(box):
    [row] = rows(box.query("SELECT * FROM n.t WHERE n = 1"))
    assert row["note"] == MARKUP
    assert MARKUP in row
    box.assert_no_markup()


def test_markup_in_an_error_stays_text(box):
    result = box.query("SELECT CAST(note AS INT) FROM n.t")
    expect(result.locator(".notice")).to_contain_text(MARKUP)
    box.assert_no_markup()
