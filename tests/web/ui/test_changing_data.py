"""A dialog says what it will do and does just that, on a slow link and while others work too."""

import asyncio
import re

from playwright.async_api import expect


async def states(api):
    return {timer["id"]: timer["state"] for timer in (await api.get("/api/timers"))["timers"]}


async def test_commands_by_tag(api, user):
    page = user.page
    await api.apply(
        *(api.start(name, tags=["shop"]) for name in "abc"), api.start("x", tags=["sho"])
    )
    await api.apply({"type": "pause", "id": "a", "by": "kim", "reason": "disputed, do not bill"})
    await page.goto(f"{api.url}/#/timers?tag=shpo")
    await user.press("Pause by tag")
    await user.sees("No timer has this tag.")
    await expect(user.button("Pause them")).to_be_disabled()
    await user.confirm("Close")

    await user.field("Tag").fill("sho")
    await expect(user.link("x")).to_be_visible()
    held = asyncio.Queue()
    await page.route("**/api/timers?*", held.put, times=1)
    slow = await held.get()
    await user.field("Tag").fill("shop")
    await user.press("Pause by tag")
    await expect(user.dialog).to_contain_text("Pause 2 timers?shop")
    await slow.continue_()
    await api.apply(api.start("late", tags=["shop"]))
    await user.confirm("Pause them")
    await user.sees("Paused. The tag now has 1 scheduled and 3 paused.")

    await user.press("Resume by tag")
    await expect(user.dialog.locator("li")).to_have_text([re.compile("^a.*by kimdisputed, do not")])
    await api.apply({"type": "pause", "id": "b", "reason": "while the dialog is open"})
    await user.confirm("Resume them")
    assert await states(api) == dict.fromkeys(("a", "c", "late", "x"), "scheduled") | {
        "b": "paused"
    }


async def test_a_second_run_and_a_second_backfill_are_named_and_not_swallowed(api, user):
    async def fires():
        history = (await api.get("/api/timers/a/history"))["history"]
        return sum(entry["kind"] == "fired" for entry in history)

    await api.apply(api.start("a", {"cron": "0 9 * * *"}, paused=True))
    await user.page.goto(f"{api.url}/#/timer?id=a")
    await user.lose_next_reply()
    await user.press("Run now", "Run timer")
    await user.sees("It may have gone through")
    await user.confirm("Close")
    await user.press("Run now")
    await user.sees("It was already run by hand")
    await user.confirm("Run timer")
    await expect(user.page.locator(".entry .fired")).to_have_count(2)

    await user.press("Backfill")
    await user.field("From (UTC)").fill("2020-01-01T00:00")
    await user.field("To (UTC)").fill("2020-01-04T00:00")
    await user.sees("3 fires")
    span = {"from": "2020-01-02T00:00Z", "to": "2020-01-03T00:00Z"}
    await api.apply({"type": "trigger", "id": "a"} | span)
    await expect(user.page.locator(".entry .fired")).to_have_count(3)
    await user.press("Fire these")
    await user.sees("These times have changed since you looked")
    await expect(user.dialog.locator("li:has(.fired)")).to_contain_text(["2 Jan 2020"])
    assert await fires() == 3
    await user.confirm("Fire these")
    await expect(user.page.locator(".entry .fired")).to_have_count(6)
