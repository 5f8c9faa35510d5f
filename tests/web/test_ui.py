"""The web UI in Chromium."""

import json

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect
from yarl import URL

from tests.support.process import find_program

from .conftest import path_of

pytestmark = pytest.mark.skipif(
    not find_program("chromium"), reason="needs Chromium (apt-get install chromium)"
)

MARKUP = '<img src=x onerror="alert(1)">/é#?'
EXACT = '{"z": 1.10, "2": 123456789012345678901234567890,\r\n"1": "<script>alert(1)</script>"}'


@pytest.fixture
async def page():
    """Any script error, breach of the content policy or pop-up fails the test."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_program("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = await browser.new_page(timezone_id="Europe/Berlin")
        page.set_default_timeout(15_000)
        expect.set_options(timeout=15_000)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
        assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


async def exported(api):
    return (await api("GET", "/api/export")).body.decode()


async def test_create_a_timer_and_steer_it(api, page):
    await page.goto(api.url)
    await expect(page.get_by_text("Nothing is scheduled")).to_be_visible()
    await page.keyboard.press("n")
    await expect(field(page, "Id")).to_be_focused()
    await page.keyboard.type("report")
    await field(page, "Expression").fill("0 25 * * *")
    await expect(page.locator(".field", has=field(page, "Expression"))).to_contain_text("25")
    await field(page, "Expression").fill("0 9 * * mon-fri")
    await expect(page.locator("aside li")).to_contain_text(["09:00:00"] * 5)
    await expect(page.locator("aside")).to_contain_text("Europe/Berlin")

    await field(page, "Topic").fill("no spaces")
    for message, culprit in (("{oops}", "Message"), ('{"n": 1.10}', "Topic")):
        await field(page, "Message").fill(message)
        await button(page, "Start timer").click()
        await expect(field(page, culprit)).to_have_attribute("aria-invalid", "true")
        await expect(field(page, culprit)).to_be_focused()
    await field(page, "Topic").fill(api.out)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="report")).to_be_visible()
    assert '"message":{"n": 1.10}' in await exported(api)

    state = page.locator(".title .badge")
    await button(page, "Pause").press("Enter")
    await expect(state).to_have_text("paused")
    await expect(button(page, "Resume")).to_be_focused()
    await button(page, "Run now").click()
    await expect(page.locator(".runs")).to_contain_text("succeeded")
    await button(page, "Resume").click()
    await expect(state).to_have_text("scheduled")

    await page.get_by_role("link", name="New timer").click()
    for label, value in {"Id": "report", "Expression": "@daily", "Topic": "t"}.items():
        await field(page, label).fill(value)
    await field(page, "Message").fill("1")
    await button(page, "Start timer").click()
    await expect(page.get_by_text("a live timer has this id")).to_be_visible()

    await page.go_back()
    await button(page, "Cancel").click()
    await button(page, "Cancel timer").click()
    await expect(state).to_have_text("cancelled")
    await page.get_by_role("link", name="Start again").click()
    await button(page, "Start timer").click()
    await expect(state).to_have_text("scheduled")


async def test_editing_changes_only_what_was_edited_and_markup_stays_text(api, page):
    action = {
        "type": "http",
        "url": "https://user:password@hooks.invalid/x",
        "headers": {"Key": "secret"},
        "message": "PAYLOAD",
        "retry": {"delay": "1500ms", "factor": 1.5},
        "node": {"role": "nobody", "all": True},
    }
    schedule = {"cron": "0 9 31 * *", "business_days": {"weekend": [], "closed": ["2100-01-01"]}}
    definition = api.definition(schedule, action=action, tags=["a, <b>"], paused=True)
    body = json.dumps(definition).replace('"PAYLOAD"', EXACT).encode()
    await api.ok("PUT", path_of(MARKUP), body)

    await page.goto(f"{api.url}/#/timers")
    await page.get_by_role("link", name=MARKUP).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(page.locator("pre")).to_have_text(
        '{ "z": 1.10, "2": 123456789012345678901234567890, "1": "<script>alert(1)</script>" }'
    )

    async def edit(label, value):
        before = json.loads(await exported(api))
        await page.get_by_role("link", name="Edit").click()
        await field(page, label).fill(value)
        await button(page, "Save changes").click()
        await expect(button(page, "Resume")).to_be_visible()
        assert EXACT.encode() in (await api("GET", path_of(MARKUP))).body
        return before, json.loads(await exported(api))

    before, after = await edit("Attempts", "3")
    before["action"]["retry"]["attempts"] = 3
    assert after == before
    before, after = await edit("Jitter", "5s")
    before["schedule"]["jitter"] = "5s"
    assert after == before


@pytest.mark.parametrize("schedule", [{"after": "1h"}, {"every": "1h"}])
async def test_editing_tags_keeps_the_progress_and_the_secrets(api, page, schedule):
    action = {"type": "http", "url": "https://hooks.invalid/", "headers": {"Key": "secret"}}
    restore = {"next_at": "2100-01-01T00:00Z", "runs": int("every" in schedule)}
    await api.apply(api.start("a", schedule, action=action, tags=["old"], restore=restore))
    await api.apply({"type": "pause", "id": "a"})
    before = json.loads(await exported(api))
    await page.goto(f"{api.url}/#/edit?id=a")
    await field(page, "Tags").fill("new, newer")
    await button(page, "Save changes").click()
    await expect(button(page, "Resume")).to_be_visible()
    assert json.loads(await exported(api)) == before | {"tags": ["new", "newer"]}


async def test_find_timers_and_retry_a_run_on_a_narrow_screen(start_api, page, tmp_path):
    script = tmp_path / "flaky"
    script.write_text(f"#!/bin/sh\necho '<b>no disk</b>'\ntest -e {tmp_path}/mended\n")
    script.chmod(0o755)
    api = await start_api(scripts_dir=tmp_path)
    failing = api.start("b" * 200, {"after": 0}, action={"type": "script", "name": "flaky"})
    await api.apply(failing, *(api.start(f"order-{n:02}", paused=n == 55) for n in range(60)))
    await page.set_viewport_size({"width": 360, "height": 700})

    async def fits():
        assert await page.locator("html").evaluate("html => html.scrollWidth") <= 360

    ids = page.locator("td .id")
    await page.goto(f"{api.url}/#/timers")
    await expect(ids).to_have_count(50)
    await fits()
    await page.keyboard.press("/")
    await page.keyboard.type("order")
    await expect(ids.first).to_have_text("order-00")
    await page.get_by_role("link", name="Next page").click()
    await page.reload()
    await expect(ids).to_have_text([f"order-{n}" for n in range(50, 60)])
    await page.get_by_role("link", name="paused").click()
    await expect(ids).to_have_text(["order-55"])
    assert page.url.endswith("#/timers?state=paused&prefix=order")

    await page.get_by_role("link", name="Overview").click()
    await expect(button(page, "Retry")).to_be_visible()
    await expect(page.locator("figure.fires svg")).to_have_accessible_name(
        "Fires in 60 s: at most 1"
    )
    await fits()
    await page.get_by_role("link", name="b" * 200).click()
    await page.locator(".runs summary").click()
    await expect(page.locator(".attempt pre")).to_have_text("<b>no disk</b>")
    await fits()
    (tmp_path / "mended").touch()
    await button(page, "Retry").click()
    await expect(page.locator(".title .badge")).to_have_text("done")
    await expect(page.get_by_text("Attempt 2")).to_be_visible()


async def test_sign_in_behind_a_proxy_with_a_prefix(start_api, page):
    api = await start_api(api_token="s3cret")
    await api("PUT", "/api/timers/a%2Fb", api.definition(), Authorization="Bearer s3cret")

    async def forward(request):
        url = URL(api.url + request.raw_path.removeprefix("/tools/timers"), encoded=True)
        options = {"headers": request.headers, "data": await request.read() or None}
        async with aiohttp.request(request.method, url, **options) as answer:
            body = await answer.read()
            return web.Response(status=answer.status, headers=answer.headers, body=body)

    proxy = web.Application()
    proxy.router.add_route("*", "/tools/timers/{rest:.*}", forward)
    async with TestServer(proxy) as server:
        await page.goto(f"{server.make_url('/tools/timers/')}#/timer?id=a%2Fb")
        for token, outcome in (("wrong", "That token is wrong."), ("s3cret", "Next times")):
            await page.get_by_label("API token").fill(token)
            await page.keyboard.press("Enter")
            await expect(page.get_by_text(outcome)).to_be_visible()
        await button(page, "Pause").click()

        await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
        await button(page, "Switch between light and dark").click()
        await page.reload()
        await expect(button(page, "Resume")).to_be_visible()
        await expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 20)")
        await button(page, "Sign out").click()
        await expect(page.get_by_label("API token")).to_be_visible()
