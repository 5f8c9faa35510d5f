"""The form: what it sends, what it foretells, and what it says is wrong."""

import json
import re
from datetime import UTC, datetime

from playwright.async_api import expect

from tests.support.process import free_port
from tests.support.waiting import until_async

from ..conftest import path_of

MARKUP = '<img src=x onerror="alert(1)">/é#?'
EXACT = '{"z": 1.10, "2": 123456789012345678901234567890,\r\n"1": "<script>alert(1)</script>"}'


async def exported(api):
    return json.loads((await api("GET", "/api/export")).body)


async def edit(user, values):
    await user.link("Edit").click()
    await user.fill(values)
    await user.press("Save changes")
    await expect(user.state).to_be_visible()


async def test_create_a_timer_and_steer_it_by_keyboard(api, user):
    page = user.page
    await page.goto(api.url)
    await user.sees("No timer has a time to come")
    await page.keyboard.press("n")
    await expect(user.box("Id")).to_be_focused()
    await page.keyboard.type(" .. ")
    await user.fill({"Expression": "0 25 * * *"})
    await expect(page.locator(".field", has=user.box("Expression"))).to_contain_text("25")

    await user.fill({"Topic": "no spaces", "Message": "{oops}", "Tags": "x" * 201})
    await user.press("Start timer")
    for culprit in ("Tags", "Expression", "Topic", "Message"):
        await expect(user.box(culprit)).to_have_attribute("aria-invalid", "true")
    await expect(user.box("Tags")).to_be_focused()

    # The scheduler finds each of these at another stage, and takes a zero for no value at all.
    await page.get_by_text("More options").first.click()
    wrong = {"Not before": "soon", "Not after": "late", "Most runs": "0", "Jitter": "5"}
    await user.fill(wrong)
    await user.press("Start timer")
    await expect(page.locator("[aria-invalid]")).to_have_count(4 + len(wrong))
    await user.fill(dict.fromkeys(wrong, ""))

    await user.fill({"Expression": "0 9 * * mon-fri", "Tags": " a , b", "Note": "Ask Sam"})
    await expect(page.locator("aside li")).to_contain_text(["09:00:00 CE"] * 5)
    await user.fill({"Message": '{"n": 1.10}', "Topic": api.out})
    await page.keyboard.press("Enter")
    await user.sees("Ask Sam")
    stored = await api("GET", "/api/timers/..")
    assert b'"message":{"n": 1.10}' in stored.body
    assert stored.json["tags"] == ["a", "b"]

    await user.button("Pause").press("Enter")
    await expect(user.box("Reason")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(user.state).to_have_text("paused")
    await expect(user.button("Resume")).to_be_focused()

    await user.link("New timer").click()
    await user.fill({"Id": "..", "Expression": "@daily", "Topic": "t", "Message": "1"})
    await user.press("Start timer")
    await user.sees("a live timer has this id")

    await user.link("Discard").click()
    await user.link("..").click()
    await user.press("Cancel", "Cancel timer")
    await user.link("Start again").click()
    await user.press("Start timer")
    await expect(user.state).to_have_text("scheduled")


async def test_editing_changes_only_what_was_edited_and_markup_stays_text(api, user):
    action = {
        "type": "http",
        "url": "https://user:password@hooks.invalid/x?token=secret",
        "headers": {"Key": "secret"},
        "message": "PAYLOAD",
        "retry": {"delay": "1500ms", "factor": 1.5},
        "node": {"role": "nobody", "all": True},
    }
    schedule = {"cron": "0 9 31 * *", "business_days": {"weekend": [], "closed": ["2100-01-01"]}}
    definition = api.definition(schedule, action=action, tags=["<b>"], paused=True, note=MARKUP)
    body = json.dumps(definition).replace('"PAYLOAD"', EXACT).encode()
    await api.ok("PUT", path_of(MARKUP), body)
    expected = await exported(api)

    await user.page.goto(f"{api.url}/#/timers")
    await user.link(MARKUP).click()
    await expect(user.page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(user.page.locator("pre")).to_have_text(
        '{ "z": 1.10, "2": 123456789012345678901234567890, "1": "<script>alert(1)</script>" }'
    )
    await edit(user, {"Attempts": "3", "Rate limit": "5/s", "Tags": "new, newer"})
    expected["action"]["retry"]["attempts"] = 3
    expected["action"]["limit"] = {"rate": "5/s"}
    expected["tags"] = ["new", "newer"]
    assert await exported(api) == expected
    await edit(user, {"Jitter": "5s"})
    expected["schedule"]["jitter"] = "5s"
    assert await exported(api) == expected
    assert EXACT.encode() in (await api("GET", path_of(MARKUP))).body

    debounce = {"after": "10m", "max_wait": "1h", "window": {"hours": "00:00-23:59"}}
    await api.apply(api.start("owned", debounce, owner="billing"))
    before = await api.get("/api/timers/owned")
    await user.page.goto(f"{api.url}/#/timer?id=owned")
    await expect(user.page.locator("dd")).to_contain_text(["1h", "billing"])
    await user.link("Edit").click()
    await user.sees("This timer comes from the files of billing")
    await user.fill({"Longest wait": "2h"})
    await user.press("Save changes")
    await expect(user.state).to_be_visible()
    stored = await api.get("/api/timers/owned")
    assert stored["schedule"] == debounce | {"max_wait": "2h"}
    assert (stored["next_at"], stored["owner"]) == (before["next_at"], "billing")


async def test_times_and_arguments_come_back_as_they_were_typed(start_api, user, tmp_path):
    (tmp_path / "job").touch(0o755)
    api = await start_api(scripts_dir=tmp_path)
    action = {"type": "script", "name": "job", "args": ["a", "", "two\nlines"]}
    chicago = {"timezone": "America/Chicago"}
    await api.apply(api.start("a", {"at": "2100-07-01 09:00"} | chicago, action=action))
    await user.page.goto(f"{api.url}/#/edit?id=a")
    await expect(user.box("Time")).to_have_value("2100-07-01 09:00")
    await expect(user.box("Arguments")).to_have_value('a\n""\n"two\\nlines"')
    await user.fill({"Arguments": 'a\n\n"two\\nlines"\n""\n'})
    await user.field("Time zone").fill("Asia/Tokyo")
    await user.press("Save changes")
    await expect(user.state).to_be_visible()
    stored = await api.get("/api/timers/a")
    assert stored["action"]["args"] == ["a", "", "two\nlines", ""]
    assert stored["next_at"] == "2100-07-01T00:00:00.000Z"

    fortnightly = {
        "rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9",
        "start_at": "2100-01-04T00:00Z",
    }
    for schedule in (fortnightly, {"at": "2100-01-04T09:00Z"}):
        await api.apply(api.start(kind := next(iter(schedule)), schedule))
        await user.page.goto(f"{api.url}/#/edit?id={kind}")
        await user.field("Time zone").fill("America/New_York")
        await user.press("Save changes")
        await user.sees("Saved. Next: Mon, 4 Jan 2100, 09:00:00")
        await expect(user.state).to_be_visible()
        assert (await api.get(path_of(kind)))["next_at"] == "2100-01-04T14:00:00.000Z"

    daily = {"every": "1d", "start_at": "2100-01-01T00:00Z", "end_at": "2100-01-05"}
    await api.apply(api.start("daily", daily | {"timezone": "UTC"}))
    await user.page.goto(f"{api.url}/#/timer?id=daily")
    days = [f" {day} Jan 2100" for day in range(1, 6)]
    await expect(user.page.locator(".times li")).to_contain_text(days)
    await user.link("Edit").click()
    await expect(user.box("Not after")).to_have_value("2100-01-05")

    # The second 01:30 of the night when clocks go back has no wall time of its own.
    for at, shown in (("06:30Z", "2100-11-07 01:30"), ("07:30Z", "2100-11-07 07:30 UTC")):
        await api.apply(api.start(at, {"at": f"2100-11-07T{at}"} | chicago))
        await user.page.goto(f"{api.url}/#/edit?id={at}")
        await expect(user.box("Time")).to_have_value(shown)


async def test_the_preview_counts_the_runs_made_and_the_pause(api, user):
    restore = {"next_at": "2100-01-01T00:00Z", "runs": 10}
    await api.apply(api.start("a", {"every": "1h", "max_runs": 13}, restore=restore))
    await api.apply({"type": "pause", "id": "a"})
    await user.page.goto(f"{api.url}/#/edit?id=a")
    await user.sees("It is paused, and saving leaves it so")
    times = user.page.locator("aside li")
    await expect(times).to_have_count(3)
    await expect(times.first).to_contain_text("1 Jan 2100")
    await user.fill({"Most runs": "10"})
    await user.sees("after its 10 runs so far, so saving ends this timer")
    await expect(times).to_have_count(0)


async def test_starting_again_says_what_to_change(api, user):
    await api.apply(api.start("a", {"at": "2020-01-01T00:00Z", "misfire": "skip"}))
    await api.until_state("a", "done")
    await user.page.goto(f"{api.url}/#/timer?id=a")
    await user.sees("Skipped, never fired")
    await user.link("Start again").click()
    await user.press("Start timer", "Save anyway")
    await user.sees(re.compile("through this schedule already; change the schedule$"))
    await user.fill({"Time": "2100-01-02 09:00 UTC"})
    await user.field("Only on business days").check()
    await user.press("Start timer")
    await user.sees("Mon, 4 Jan 2100")
    await expect(user.state).to_have_text("scheduled")


async def test_saving_asks_before_it_fires_or_replaces_a_timer(start_api, user):
    api = await start_api(http_allow="127.0.0.1")
    nowhere = {"type": "http", "url": f"http://127.0.0.1:{free_port()}/", "retry": {"attempts": 1}}
    await api.apply(*(api.start(name, {"after": 0}, action=nowhere) for name in "ab"))
    failed = [await api.until_state(name, "failed") for name in "ab"]

    await user.page.goto(f"{api.url}/#/edit?id=a")
    await user.fill({"Delay": "2h"})
    await user.press("Save and start again")
    await expect(user.state).to_have_text("scheduled")

    await user.link("Edit").click()
    await user.choose("At a time")
    await user.fill({"Time": "2020-01-01 09:00"})
    await user.press("Save changes")
    await expect(user.dialog).to_contain_text(
        "This time has passed, so the timer will fire at once"
    )
    await user.confirm("Close")
    assert (await api.get("/api/timers/a"))["schedule"] == {"after": "2h"}
    await user.link("Discard").click()

    await user.link("New timer").click()
    await user.fill({"Id": "b", "Expression": "@yearly", "Topic": api.out, "Message": "1"})
    await user.press("Start timer")
    await expect(user.dialog).to_contain_text("Replace the failed timer")
    await user.confirm("Close")
    assert await api.get("/api/timers/b") == failed[1]
    await user.press("Start timer", "Replace it")
    await expect(user.state).to_have_text("scheduled")

    # In this zone it is about noon, so the day lasts for the test.
    now = datetime.now(UTC)
    noon = {"timezone": f"Etc/GMT{now.hour - 12:+}"}
    first = {"next_at": api.engine.clock.now() - 1, "runs": 0}
    await api.apply(api.start("monthly", {"every": "30d"} | noon, restore=first))

    async def fired():
        return (await api.get("/api/timers/monthly"))["runs"]

    await until_async(fired)
    await user.page.goto(f"{api.url}/#/edit?id=monthly")
    await user.choose("Cron")
    await user.fill({"Expression": "0 20 * * *"})
    await user.press("Save changes")
    await expect(user.dialog).to_contain_text(re.compile("fire again that same day.*20:00:00"))
    await user.press("Save anyway")
    await user.sees(re.compile("Saved. Next: .*20:00:00"))


async def test_build_a_rule_and_see_the_closed_days(api, user):
    await user.page.goto(f"{api.url}/#/new")
    await user.choose("Rule")
    await user.field("Every").fill("2")
    for day in ("Tuesday", "Monday"):
        await user.page.get_by_role("checkbox", name=day).click()
    rule = user.box("Rule")
    await expect(rule).to_have_value("FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9;BYMINUTE=0")
    await expect(user.page.locator("aside li")).to_contain_text(["Tue"] * 5)

    start, zone = user.box("Not before"), user.field("Time zone")
    await user.choose("Cron")
    await expect(start).to_have_value("")
    await user.choose("Rule")
    await expect(start).to_have_value(re.compile("00:00$"))
    await user.field("Every").fill("0")
    await expect(rule).to_have_attribute("aria-invalid", "true")
    await user.field("Every").fill("2")
    await rule.fill("DTSTART;TZID=Asia/Tokyo:21000104T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2")
    await user.sees("Mon, 18 Jan 2100, 09:00:00 GMT+9")

    await rule.fill("FREQ=MONTHLY;BYMONTHDAY=5")
    await expect(zone).to_have_value("Europe/Berlin")
    await start.fill("2100-01-01")
    await user.page.get_by_role("combobox", name="On", exact=True).select_option("last")
    await expect(user.page.locator("aside .times li")).to_contain_text(
        ["29 Jan", "26 Feb", "31 Mar"]
    )
    await start.fill("")

    await rule.fill("FREQ=MONTHLY;BYDAY=MO,TU;BYSETPOS=-1")
    await user.sees("The builder cannot express this rule")
    await rule.fill("FREQ=YEARLY;BYMONTH=12;BYMONTHDAY=24")
    await user.page.get_by_role("combobox", name="Day", exact=True).select_option("25")
    await expect(rule).to_have_value("FREQ=YEARLY;BYMONTH=12;BYMONTHDAY=25")
    await expect(user.field("Only on business days")).not_to_be_checked()
    await user.field("Only on business days").check()
    await user.fill({"Holidays": "US", "Topic": "t", "Message": "1"})
    await user.sees("Christmas Day")
    await user.press("Start timer")
    await expect(user.state).to_have_text("scheduled")
