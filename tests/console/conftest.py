from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

from console import MARKUP, Console
from environment import setting
from served import Pipeline, Server

# Without them Chromium calls its maker's servers.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        path = setting("FRAZIL_TEST_CHROMIUM")
        with playwright.chromium.launch(executable_path=path, args=FLAGS) as launched:
            yield launched


@pytest.fixture
def console(browser: Browser) -> Iterator[Console]:
    """No test may leave an error in the browser's log."""
    with browser.new_context() as context:
        opened = Console(context.new_page())
        yield opened
        assert not opened.errors, opened.errors


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory: pytest.TempPathFactory) -> Pipeline:
    """Two commits, of which the second adds columns. Tests only read it."""
    shares = "SELECT id, 12 / n AS share FROM source WHERE n < 3"
    made = Pipeline(tmp_path_factory.mktemp("pipeline"), derive={"n.shares": shares})
    made.send(
        {"id": 2**63 - 1, "n": 1, "note": MARKUP, "size": 1, "user": {"id": 2**53 + 1}},
        {"id": -(2**63), "n": 2, "size": 2},
        {"id": 2, "n": 0},
        {"id": 3, "n": 3, MARKUP: 1},
    )
    made.catch_up()
    made.send(
        {"id": 4, "n": 4, "size": "large", "coupon": "WINTER"},
        {"id": 5, "n": 5, "size": "small", MARKUP: "one"},
        MARKUP.encode(),
        b"\xff\xfe",
    )
    made.catch_up()
    return made


@pytest.fixture(scope="session")
def url(pipeline: Pipeline) -> Iterator[str]:
    with Server(pipeline, "--query-rows", "20") as server:
        yield server.url
