"""Seeing what is stuck, and stopping it."""

import re

from playwright.async_api import expect

from tests.actions.receiver import Receiver
from tests.support.waiting import until_async


async def until_runs(api, query, count):
    async def reached():
        return len((await api.get(f"/api/runs?{query}"))["runs"]) == count

    await until_async(reached)


async def test_a_dismissal_takes_what_was_confirmed_and_a_hold_can_be_lifted(start_api, user):
    api, page = await start_api(http_allow="127.0.0.1"), user.page
    with Receiver() as receiver:
        ours, theirs = (receiver.endpoint(500).action(retry={"attempts": 1}) for _ in range(2))
        await api.apply(*(api.start(f"ours-{n}", {"after": 0}, action=ours) for n in range(3)))
        await until_runs(api, "state=failed", 3)
        await page.goto(f"{api.url}/#/failures")
        await user.press("Dismiss all")
        await expect(user.dialog).to_contain_text("Dismiss 3 runs?")
        await api.apply(*(api.start(f"theirs-{n}", {"after": 0}, action=theirs) for n in range(5)))
        await until_runs(api, "state=failed", 8)
        await expect(page.locator(".rows .badge")).to_have_text(["5 failed", "3 failed"])
        await user.confirm("Dismiss them")
        await user.sees("3 runs dismissed.")
        await expect(page.locator(".rows .title")).to_have_text(
            [f"5 failedhttp {theirs['url'].removeprefix('http://')}"]
        )

        busy = receiver.endpoint((429, {"Retry-After": "86400"}, b""), 200).action()
        await api.apply(api.start("first", {"after": 0}, action=busy))
        await until_runs(api, "state=retrying", 1)
        await api.apply(api.start("behind", {"after": 0}, action=busy))
        await until_runs(api, "state=retrying", 2)
        await page.goto(f"{api.url}/#/timer?id=behind")
        await expect(page.locator("main .banner")).to_contain_text(re.compile("On hold: .*429"))
        await user.link("Failures").click()
        await user.sees("On hold by a Retry-After")
        await user.press("Lift hold")
        await user.confirm("Try them now")
        await until_runs(api, "state=succeeded", 2)
        await user.link("Runs").click()
        await user.sees(re.compile("^10 runs$"))


async def test_a_backfill_and_a_running_script_are_stopped(start_api, user, tmp_path):
    (tmp_path / "long").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "long").chmod(0o755)
    api, page = await start_api(scripts_dir=tmp_path), user.page
    action = {"type": "script", "name": "long"}
    span = {"from": "2020-01-01T00:00Z", "to": "2020-01-20T00:00Z"}
    await api.apply(api.start("a", {"cron": "@daily"}, action=action, paused=True))
    await api.apply({"type": "trigger", "id": "a"} | span)
    await until_runs(api, "state=running", 1)

    await page.goto(f"{api.url}/#/timer?id=a")
    await user.press("Stop backfill")
    await expect(user.dialog).to_contain_text("Drop 19 waiting runs?")
    await user.confirm("Drop them")
    await user.misses("A backfill is under way")
    await page.locator("main .banner").get_by_role("button", name="Stop").click()
    await user.confirm("Stop run")
    await until_runs(api, "state=cancelled", 1)
    await expect(user.state).to_have_text("paused")

    await api.apply({"type": "trigger", "id": "a"})
    await until_runs(api, "state=running", 1)
    await user.press("Cancel")
    await user.field("Also stop the run that is running").check()
    await user.confirm("Cancel timer")
    await user.sees(re.compile(r"^Cancelled. 1 run will be stopped.$"))
    await until_runs(api, "state=cancelled", 2)


async def test_a_replay_publishes_the_fires_that_it_counted(api, user, nsqd):
    async def fire(name):
        await api.apply(api.start(name, {"after": 0}))
        await api.until_state(name, "done")

    for name in ("order-1", "order-2", "other"):
        await fire(name)
    await user.page.goto(f"{api.url}/#/failures")
    await user.press("Replay fires")
    await user.field("Fired from (Europe/Berlin)").fill("2020-01-01T00:00")
    await user.fill({"Id begins with": "order"})
    await user.sees("2 fires will be published again.")
    await fire("order-3")
    await user.confirm("Replay them")
    await user.sees("2 fires published again.")
    [topic] = nsqd.request("GET", f"/stats?format=json&topic={api.out}")["topics"]
    assert topic["message_count"] == 4 + 2
