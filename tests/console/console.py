"""The console in a browser's tab, as a user sees it."""

from playwright.sync_api import ConsoleMessage, Locator, Page, expect

from project import TABLE

# The policy would keep the handler from running, but with an error, which fails the test too.
MARKUP = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"


class Console:
    def __init__(self, page: Page) -> None:
        self.page = page
        # Uncaught exceptions, breaches of the content security policy and missing files.
        self.errors: list[str] = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._note)

    def _note(self, message: ConsoleMessage) -> None:
        is_refusal = "Failed to load" in message.text and "/api/" in message.location["url"]
        if message.type == "error" and not is_refusal:
            self.errors.append(message.text)

    def open_pipeline(self, url: str) -> None:
        self.page.goto(url)
        self.page.get_by_role("link", name=TABLE, exact=True).click()
        expect(self.section("Tables")).to_be_visible()

    def open_sql(self, url: str) -> None:
        self.page.goto(url)
        self.page.get_by_role("link", name="SQL").click()

    def query(self, sql: str | None = None) -> Locator:
        """Runs `sql`, or what is in the box, and returns the result."""
        if sql is not None:
            self.page.get_by_label("SQL").fill(sql)
        button = self.page.get_by_role("button", name="Run")
        button.click()
        expect(button).to_be_enabled()
        return self.page.locator("#result")

    def section(self, title: str) -> Locator:
        heading = self.page.get_by_role("heading", name=title, exact=True)
        return self.page.locator("section", has=heading)

    def plot(self, measure: str) -> Locator:
        return self.page.locator(f"figure[data-measure={measure}]")

    def assert_no_markup(self) -> None:
        assert self.page.locator("body img, body script").count() == 0
        assert self.page.evaluate("window.ran") is None


def rows(holder: Locator) -> list[dict[str, str]]:
    """The text of the table in `holder`, by column."""
    cells = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    head, *body = holder.locator("table").evaluate(cells)
    return [dict(zip(head, row, strict=True)) for row in body]


def heights(plot: Locator) -> list[float]:
    """Of the drawn line's points, from left to right, where the highest is 1."""
    line = plot.locator("path.line").get_attribute("d") or ""
    floor = plot.locator("svg").evaluate("svg => svg.viewBox.baseVal.height")
    above = [floor - float(point.split(",")[1]) for point in line.split() if "," in point]
    return [height / (max(above) or 1) for height in above]
