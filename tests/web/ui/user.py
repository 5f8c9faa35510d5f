"""Someone at the web UI, who finds things by what they are called."""

from playwright.async_api import expect


class User:
    def __init__(self, page):
        self.page = page
        self.dialog = page.get_by_role("dialog")
        self.state = page.locator(".named .badge")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true")

    def box(self, label):
        return self.page.get_by_role("textbox", name=label, exact=True)

    async def press(self, *names):
        for name in names:
            await self.button(name).click()

    async def confirm(self, name):
        """Until the dialog has closed, the page behind it takes no typing."""
        await self.button(name).click()
        await expect(self.dialog).to_have_count(0)

    async def choose(self, name):
        await self.page.get_by_role("radio", name=name, exact=True).check()

    async def fill(self, values):
        for label, value in values.items():
            await self.box(label).fill(value)

    async def sees(self, text):
        await expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    async def misses(self, text):
        await expect(self.page.get_by_text(text).locator("visible=true")).to_have_count(0)

    async def sign_in(self, token):
        await self.field("API token").fill(token)
        await self.page.keyboard.press("Enter")

    async def lose_next_reply(self):
        """The next command reaches the daemon, and its answer never comes back."""

        async def lose(route):
            await route.fetch()
            await route.abort()

        await self.page.route("**/api/commands?dry_run=false", lose, times=1)

    async def fits_the_screen(self):
        width = await self.page.locator("html").evaluate("html => html.scrollWidth")
        assert width <= self.page.viewport_size["width"]
