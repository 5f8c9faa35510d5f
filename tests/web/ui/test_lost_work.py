"""Nothing is lost or doubled by two people at once, a double click, a lost reply or a slip."""

import asyncio

from playwright.async_api import expect

from tests.support.proxy import Proxy


async def kinds(api, timer_id):
    history = (await api.get(f"/api/timers/{timer_id}/history"))["history"]
    return [entry["kind"] for entry in history]


async def test_the_second_of_two_savers_is_shown_what_changed(api, new_user):
    action = {"type": "http", "url": "https://old.invalid/", "headers": {"Key": "old"}}
    await api.apply(api.start("a", {"cron": "@daily"}, action=action))
    first, second = await new_user(), await new_user()
    for user in (first, second):
        await user.page.goto(f"{api.url}/#/edit?id=a")
    await second.fill({"Message": "[2]", "Tags": "mine"})
    await first.fill({"URL": "https://new.invalid/", "Headers": "Key: new", "Tags": "theirs"})
    await first.press("Save changes")
    await first.sees("Saved.")

    await second.press("Save changes")
    rows = second.page.locator(".conflict tbody tr")
    await expect(rows).to_contain_text(["https://new.invalid/", "Saving replaces this with yours"])
    assert (await api.get("/api/timers/a"))["tags"] == ["theirs"]
    await expect(second.box("Message")).to_have_value("[2]")
    await second.press("Save changes")
    await second.sees("Saved.")
    stored = await api.get("/api/export")
    assert stored["tags"] == ["mine"]
    changes = {"url": "https://new.invalid/", "headers": {"Key": "new"}, "message": [2]}
    assert stored["action"] == action | changes

    # The other changes the payload's format and a secret, and then all of the timer.
    await second.link("Edit").click()
    await second.fill({"Message": "[2, 2]", "Headers": "Key: mine"})
    theirs = action | {"headers": {"Key": "rotated"}, "text": "theirs"}
    await api.apply({"type": "modify", "id": "a", "action": theirs})
    await second.press("Save changes")
    await expect(rows).to_contain_text(
        ["old.invalid", "HeadersA secret here may be new", "Message", "TextSaving replaces this"]
    )
    await second.fill({"Expression": "@yearly"})
    await api.apply(api.start("a", {"every": "1h"}, tags=["kept"]))
    await second.press("Save changes")
    await expect(rows.filter(has_text="Saving replaces")).to_contain_text(["Interval", "Topic"])
    await second.press("Save changes")
    await expect(second.state).to_be_visible()
    stored = await api.get("/api/export")
    assert stored["action"] == action | {"headers": {"Key": "mine"}, "message": [2, 2]}
    assert ("cron" in stored["schedule"], stored["tags"]) == (True, ["kept"])

    await second.link("Edit").click()
    await second.fill({"Message": "[3]", "Tags": "x" * 201})
    await second.press("Save changes")
    await expect(second.box("Tags")).to_be_focused()
    assert await api.get("/api/export") == stored

    await first.press("Cancel", "Cancel timer")
    await first.sees("Cancelled.")
    await second.fill({"Tags": "late"})
    await second.press("Save changes")
    await second.sees("The timer is cancelled")
    assert (await api.get("/api/timers/a"))["state"] == "cancelled"
    await expect(second.box("Message")).to_have_value("[3]")


async def test_double_clicks_on_a_slow_network_act_once(api, user):
    with Proxy(int(api.url.rpartition(":")[2])) as network:
        await user.page.goto(f"http://{network.address}/#/new")
        await user.fill({"Expression": "@yearly", "Topic": api.out, "Message": "1"})
        network.delay = 0.05
        await user.button("Start timer").dblclick()
        await expect(user.state).to_have_text("scheduled")
        for opener, verb in (("Run now", "Run timer"), ("Pause", "Pause timer")):
            await user.button(opener).dblclick()
            await expect(user.dialog).to_have_count(1)
            await user.button(verb).dblclick()
            await expect(user.dialog).to_have_count(0)
        await expect(user.state).to_have_text("paused")
    [timer] = (await api.get("/api/timers"))["timers"]
    assert sorted(await kinds(api, timer["id"])) == ["fired", "paused", "started", "triggered"]


async def test_sending_again_after_a_lost_reply_acts_once(api, user):
    async def press_twice(name, between=None):
        await user.lose_next_reply()
        await user.press(name)
        await user.sees("It may have gone through")
        if between:
            await between()
        await user.press(name)

    async def until_fired():
        [timer] = (await api.get("/api/timers"))["timers"]
        await api.until_state(timer["id"], "done")

    await user.page.goto(f"{api.url}/#/new")
    await user.choose("After a delay")
    await user.fill({"Delay": "1ms", "Topic": api.out, "Message": "1"})
    await press_twice("Start timer", until_fired)
    await expect(user.state).to_have_text("done")
    [timer] = (await api.get("/api/timers"))["timers"]
    assert sorted(await kinds(api, timer["id"])) == ["fired", "started"]

    await api.apply(api.start("a"))
    await user.page.goto(f"{api.url}/#/edit?id=a")
    await user.fill({"Delay": "2h"})
    await press_twice("Save changes")
    await user.press("Run now")
    await press_twice("Run timer")
    await user.sees("Your earlier try had gone through")
    await user.sees("manual")
    assert sorted(await kinds(api, "a")) == ["fired", "modified", "started", "triggered"]


async def test_leaving_closes_a_question_and_asks_about_a_form(api, user):
    page, questions = user.page, asyncio.Queue()
    page.on("dialog", questions.put_nowait)
    await api.apply(api.start("first"), api.start("second"))
    await page.goto(f"{api.url}/#/timer?id=first")
    await page.goto(f"{api.url}/#/timer?id=second")
    await user.press("Cancel")
    await expect(user.dialog).to_contain_text("second")
    await page.go_back()
    await expect(user.dialog).to_have_count(0)

    await user.link("Edit").click()
    await user.fill({"Topic": "typed"})
    await page.locator("h1").click()
    for leave in (
        lambda: page.keyboard.press("n"),
        lambda: page.keyboard.press("/"),
        lambda: page.evaluate("history.back()"),
        lambda: user.link("Runs").click(),
        lambda: page.evaluate("location.reload()"),
    ):
        leaving = asyncio.create_task(leave())
        await (await asyncio.wait_for(questions.get(), 15)).dismiss()
        await leaving
        await expect(page).to_have_url(f"{api.url}/#/edit?id=first")
        await expect(user.box("Topic")).to_have_value("typed")

    held = asyncio.Queue()
    await page.route("**/api/commands?dry_run=false", held.put, times=1)
    page.once("dialog", lambda question: question.accept())
    await user.press("Save changes")
    await user.link("New timer").click()
    await user.fill({"Id": "next"})
    await (await held.get()).continue_()
    await user.sees("Saved.")
    await expect(user.box("Id")).to_have_value("next")
