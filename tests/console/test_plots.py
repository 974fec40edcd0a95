"""The plots and the state follow a topic, without a reload."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from console import heights
from served import Pipeline, Server


def test_a_backlog_shows_as_lag_and_then_as_throughput(console, tmp_path):
    pipeline, page = Pipeline(tmp_path), console.page
    lag, throughput, freshness = map(console.plot, ["lag", "throughput", "freshness"])
    pipeline.send({"n": 0})
    pipeline.catch_up()
    pipeline.send(*({"n": n} for n in range(1200)))
    with Server(pipeline) as server:
        page.goto(server.url)
        expect(lag.locator("b")).to_have_text("1,200 records")
        expect(freshness.locator("b")).to_have_text(re.compile(r"^\d+ s$"))
        expect(page.locator(".state")).to_have_text("Behind")

        pipeline.catch_up()
        expect(freshness.locator("b")).to_have_text("0 s")
        expect(lag.locator("b")).to_have_text("0 records")
        expect(page.locator(".state")).to_have_text("Ingesting")
        samples = page.request.get(f"{server.url}/api/pipelines").json()[0]["samples"]

    # The page keeps what it last had, and says so.
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")
    expect(lag).to_contain_text("peak 1,200 records")
    drawn = heights(lag)
    assert (drawn[0], drawn[-1]) == (1, 0)
    assert max(heights(freshness)) == 1 and heights(freshness)[-1] == 0
    assert max(heights(throughput)) == 1

    # The rate is an average over the last six intervals.
    recent = samples[: len(drawn)][-7:]
    seconds = (recent[-1]["time"] - recent[0]["time"]) / 1000
    taken = sum(b["throughput"] * (b["time"] - a["time"]) / 1000 for a, b in pairwise(samples))
    assert taken == pytest.approx(1200)
    shown = throughput.locator("b").inner_text().removesuffix("/s")
    assert float(shown) == pytest.approx(1200 / seconds, abs=0.5)


def test_a_pipeline_that_has_taken_everything_is_up_to_date(console, url):
    console.page.goto(url)
    expect(console.page.locator(".state")).to_have_text("Up to date")
    expect(console.plot("lag").locator("b")).to_have_text("0 records")
