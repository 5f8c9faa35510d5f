"""The web UI in Chromium."""

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.process import find_program

from .user import User


@pytest.fixture
async def new_user():
    """Each has their own browser window. A script error or a breach of policy fails the test."""
    if not find_program("chromium"):
        pytest.skip("needs Chromium (apt-get install chromium)")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_program("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        expect.set_options(timeout=15_000)
        faults = []

        async def arrive(**options):
            page = await browser.new_page(timezone_id="Europe/Berlin", **options)
            page.set_default_timeout(15_000)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
            return User(page)

        yield arrive
        await browser.close()
        assert faults == []


@pytest.fixture
async def user(new_user):
    return await new_user()
