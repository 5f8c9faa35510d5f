"""Signing in, and what a token is offered."""

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect
from yarl import URL

TOKENS = {
    "sam": {"token": "writes", "access": "write"},
    "kim": {"token": "also-writes", "access": "write"},
    "wall": {"token": "reads", "access": "read"},
}


async def test_tokens_behind_a_proxy_with_a_prefix(start_api, user):
    api, page, revoked = await start_api(api_tokens=TOKENS), user.page, set()
    definition = api.definition({"every": "1h"}, tags=["t"])
    await api("PUT", "/api/timers/a%2Fb", definition, Authorization="Bearer writes")

    async def forward(request):
        url = URL(api.url + request.raw_path.removeprefix("/tools/timers"), encoded=True)
        headers = {name: value for name, value in request.headers.items() if value not in revoked}
        options = {"headers": headers, "data": await request.read() or None}
        async with aiohttp.request(request.method, url, **options) as answer:
            body = await answer.read()
            return web.Response(status=answer.status, headers=answer.headers, body=body)

    proxy = web.Application()
    proxy.router.add_route("*", "/tools/timers/{rest:.*}", forward)
    async with TestServer(proxy) as server:
        await page.goto(f"{server.make_url('/tools/timers/')}#/timer?id=a%2Fb")
        await user.sign_in("wrong")
        await user.sees("That token is wrong.")
        await user.sign_in("writes")

        await user.link("Edit").click()
        await user.fill({"Topic": "typed", "Reason": "Wrong topic"})
        await expect(page.locator("aside li")).to_have_count(5)
        revoked.add("Bearer writes")
        await user.press("Save changes")
        await user.sees("Your token is no longer accepted")
        await user.sign_in("also-writes")
        await expect(page.locator(".entry").first).to_contain_text("By kim, over HTTPWrong topic")
        await user.sees("typed")

        await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
        await user.press("Switch between light and dark")
        await page.reload()
        await expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 20)")

        await user.press("Sign out")
        await user.sign_in("reads")
        offered = page.locator("main :is(button, .button), .top .button").locator("visible=true")
        await expect(page.locator(".times li")).to_have_count(5)
        await expect(offered).to_have_count(0)
        await user.link("t").click()
        await expect(user.link("a/b")).to_be_visible()
        await expect(offered).to_have_count(0)


async def test_only_an_admin_may_erase(start_api, user):
    api = await start_api(api_tokens=TOKENS, api_token="owns")
    traced = {"Authorization": "Bearer writes", "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    for name in "abc":
        await api("PUT", f"/api/timers/{name}", api.definition(tags=["t"]), **traced)
    both = [{"type": "cancel", "id": "a"}, {"type": "erase", "id": "b"}]
    assert (await api("POST", "/api/commands", both, **traced)).fault == (403, "Authorization")

    async def left():
        return [each["id"] for each in (await api("GET", "/api/timers", **traced)).json["timers"]]

    await user.page.goto(f"{api.url}/#/timer?id=a")
    await user.sign_in("writes")
    await user.sees(f"Trace {'a' * 32}")
    await expect(user.page.get_by_role("button", name="Erase")).to_have_count(0)
    await user.press("Sign out")
    await user.sign_in("owns")
    await user.press("Erase")
    await user.press("Erase timer")
    await user.link("t").first.click()
    assert await left() == ["b", "c"]
    await user.press("Erase by tag")
    await user.sees("Erase 2 timers?")
    await user.press("Erase them")
    await expect(user.link("b")).to_have_count(0)
    assert await left() == []
