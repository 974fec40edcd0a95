"""A server that has a token."""

from playwright.sync_api import expect

from console import rows
from served import Pipeline, Server

TOKEN = "a-token-for-the-console"


def test_nothing_shows_until_the_right_token_is_given(console, tmp_path):
    page = console.page
    field = page.get_by_label("Token")

    def give(token):
        field.fill(token)
        field.press("Enter")

    with Server(Pipeline(tmp_path), token=TOKEN) as server:
        page.goto(server.url)
        expect(field).to_be_focused()
        expect(page.locator("main")).not_to_contain_text("n.t")

        give("“not for a header”")
        expect(page.locator("input:invalid")).to_be_visible()
        give("another-servers-token")
        expect(page.locator(".notice")).to_have_text("That is not this server's token.")
        expect(page.locator("main")).not_to_contain_text("n.t")

        give(f" {TOKEN} ")
        expect(page.get_by_role("link", name="n.t")).to_be_visible()
        assert TOKEN not in page.url

        # The tab keeps it across loads.
        console.open_pipeline(server.url)
        console.open_sql(server.url)
        assert rows(console.query("SELECT 1 AS one")) == [{"one": "1"}]
