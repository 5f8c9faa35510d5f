"""A timer's history, its version, and writes that depend on it."""

import pytest

from nsq_scheduler.schedules import parse_time
from tests.support.waiting import until_async

from .conftest import path_of

PATH = path_of("a")
HOUR = 3_600_000


async def advance(api, milliseconds):
    api.engine.clock.advance(milliseconds)
    await api.engine.drain(api.engine.clock.now() + 2)


async def history(api, query=""):
    return (await api.get(f"{PATH}/history?{query}"))["history"]


async def test_it_says_who_did_what_and_leaves_out_what_changed_nothing(start_api):
    api = await start_api(api_tokens={"shop": {"token": "s" * 20, "access": "write"}})
    api.session.headers["Authorization"] = f"Bearer {'s' * 20}"
    hourly = api.definition({"every": "1h"}, tags=["t"], by="ada")
    await api.ok("PUT", PATH, hourly)
    await api.ok("PUT", PATH, hourly)
    await api.ok("PATCH", PATH, {"schedule": {"every": "2h"}, "note": "n", "tags": ["t"]})
    await api.ok("POST", f"{PATH}/pause", {"reason": "audit"})
    await api.ok("POST", f"{PATH}/pause")
    await api.apply({"type": "resume", "tag": "t", "by": "bo"})
    await api.ok("DELETE", PATH, {"by": "cy", "reason": "churned"})

    entries = await history(api)
    assert {(e["via"], e["token"]) for e in entries} == {("http", "shop")}
    assert [(e["kind"], e["by"], e["reason"], e["changed"], e["tag"]) for e in entries] == [
        ("cancelled", "cy", "churned", [], None),
        ("resumed", "bo", None, ["paused"], "t"),
        ("paused", None, "audit", ["paused"], None),
        ("modified", None, None, ["schedule", "note"], None),
        ("started", "ada", None, [], None),
    ]


async def test_fires_and_missed_times_come_in_pages_and_by_time(any_api):
    api = any_api
    await api.ok("PUT", PATH, api.definition({"every": "1h"}))
    await advance(api, 3 * HOUR + 10)
    missed, started = [e for e in await history(api) if e["kind"] != "fired"]
    assert (missed["count"], missed["why"]) == (2, "outage")
    await api.ok("PATCH", PATH, {"schedule": {"every": "1m", "misfire": "all"}})
    await advance(api, 50 * 60_000 + 10)

    paged, cursor = [], ""
    while cursor is not None:
        page = await api.get(f"{PATH}/history?limit=7&cursor={cursor}")
        paged, cursor = paged + page["history"], page["cursor"]
    assert paged == await history(api)
    due_times = [e["due_at"] for e in paged if e["kind"] == "fired"]
    assert due_times == sorted(set(due_times), reverse=True)
    assert len(due_times) == len((await api.get(f"{PATH}/runs"))["runs"]) == 51
    assert await history(api, f"until={started['at']}") == [started]
    assert await history(api, f"since={missed['at']}") == paged[:-1]
    assert await history(api, f"until={missed['from']}") == [missed, started]
    assert await history(api, f"until={missed['from'][:-1]}+00:00") == [missed, started]


@pytest.mark.parametrize(
    ("schedule", "first", "last", "count"),
    [
        ({"every": "1h"}, "01T01", "08T09", 177),
        ({"cron": "0 9,17 * * MON-FRI"}, "01T17", "08T09", 10),
        ({"cron": "0 9 * * *", "misfire": "skip", "grace": "1h"}, "01T09", "07T09", 7),
    ],
)
async def test_missed_times_end_at_the_last_of_them(start_api, schedule, first, last, count):
    api = await start_api()
    await api.ok("PUT", PATH, api.definition(schedule | {"start_at": "2100-03-01T00:00Z"}))
    await advance(api, parse_time("2100-03-08T09:30Z") - api.engine.clock.now())
    [missed] = [entry for entry in await history(api) if entry["kind"] == "missed"]
    span = [f"2100-03-{hour}:00:00.000Z" for hour in (first, last)]
    assert [missed["from"], missed["to"], missed["count"]] == [*span, count]


async def test_a_one_shot_that_is_too_late_says_that_it_was_dropped(start_api):
    api = await start_api()
    for late_by, dropped in ((HOUR, True), (10, False)):
        await api.ok("PUT", PATH, api.definition({"after": "1h", "misfire": "skip"}))
        assert not (await api.get(PATH))["dropped"]
        await advance(api, HOUR + late_by)
        timer = await api.get(PATH)
        assert (timer["state"], timer["dropped"]) == ("done", dropped)
    [missed] = [entry for entry in await history(api) if entry["kind"] == "missed"]
    assert missed["from"] == missed["to"]


async def test_a_backfilled_fire_is_manual_and_shows_its_run(start_api, tmp_path):
    script = tmp_path / "report"
    script.write_text('#!/bin/sh\necho "$TIMER_DUE_AT"\n')
    script.chmod(0o755)
    api = await start_api(scripts_dir=str(tmp_path))
    action = {"type": "script", "name": "report"}
    await api.ok("PUT", PATH, {"schedule": {"cron": "0 2 1 1 *"}, "action": action})
    span = {"from": "2019-06-01T00:00Z", "to": "2021-06-01T00:00Z"}
    reply = await api.ok("POST", "/api/commands", {"type": "trigger", "id": "a"} | span)
    assert reply["times"] == ["2020-01-01T02:00:00.000Z", "2021-01-01T02:00:00.000Z"]

    async def finished():
        fires = [e for e in await history(api) if e["kind"] == "fired"]
        return [e["run"]["state"] for e in fires] == ["succeeded"] * 2 and fires

    fires = (await until_async(finished))[::-1]
    assert [e["run"]["output"].strip() for e in fires] == reply["times"]
    assert fires[0]["run"]["finished_at"] <= fires[1]["run"]["started_at"]
    assert all(e["manual"] for e in fires)


async def test_the_version_changes_with_commands_and_not_with_fires(api):
    first = await api.ok("PUT", PATH, api.definition({"every": "1h"}))
    await api.ok("POST", f"{PATH}/trigger")
    await advance(api, HOUR + 10)
    again = await api.ok("PUT", PATH, api.definition({"every": "1h"}))
    assert (again["runs"], again["version"]) == (1, first["version"])

    changed = [
        await api.ok("PATCH", PATH, {"note": "n"}),
        await api.ok("PUT", PATH, api.definition({"every": "1h"}, paused=True)),
        await api.ok("DELETE", PATH),
    ]
    assert changed[1]["state"] == "paused"
    assert len({timer["version"] for timer in (first, *changed)}) == 4
    assert changed[2]["created_at"] == first["updated_at"] < changed[2]["updated_at"]


@pytest.mark.parametrize(
    ("method", "body"), [("PATCH", {"note": "mine", "paused": True}), ("DELETE", {})]
)
async def test_a_write_from_an_old_version_changes_nothing(api, method, body):
    read = await api.ok("PUT", PATH, api.definition(if_version="none"))
    theirs = await api.ok("PATCH", PATH, {"tags": ["x"], "if_version": read["version"]})

    refused = await api(method, PATH, body | {"if_version": read["version"]})
    assert refused.fault == (409, "if_version")
    assert await api.apply(api.start("a", if_version="none")) == ["conflict"]
    assert await api.get(PATH) == theirs
    assert await api.ok(method, PATH, body | {"if_version": theirs["version"]}) != theirs


async def test_a_timer_that_was_never_started_has_no_history(api):
    assert (await api("GET", f"{PATH}/history")).fault == (404, "id")
