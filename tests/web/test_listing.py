"""Lists and the export, against a plain model of what they should hold."""

import asyncio
import json
from itertools import product
from unittest.mock import AsyncMock
from urllib.parse import urlencode

import aiohttp
import pytest

from nsq_scheduler.engine.upkeep.tag_walker import TagWalker
from nsq_scheduler.queries import timers as queries
from nsq_scheduler.store.timers import reads
from tests.support.waiting import until_async

STATES = ("scheduled", "paused", "done", "cancelled")


async def pages(api, **query):
    found, cursor = [], ""
    while cursor is not None:
        page = await api.get(f"/api/timers?{urlencode(query | {'cursor': cursor})}")
        found.append([timer["id"] for timer in page["timers"]])
        cursor = page["cursor"]
    return found


async def listed(api, **query):
    return [name for page in await pages(api, **query) for name in page]


async def fill(api):
    """Every mix of state, tag and prefix, four times. Returns each id's state and tags."""
    model, commands = {}, []
    for prefix, n, state, tags in product(("a/", "é", "A"), range(4), STATES, ([], ["t"], ["T"])):
        name = f"{prefix}{n}{state}{''.join(tags)}"
        model[name] = state, tags
        schedule = {"after": 0} if state == "done" else {"at": f"210{3 - n}-01-01T00:00Z"}
        commands.append(api.start(name, schedule, tags=tags, paused=state == "paused"))
        if state == "cancelled":
            commands.append({"type": "cancel", "id": name})
    await api.apply(*commands, {"type": "cancel", "id": "a/never-started"})

    async def all_fired():
        return (await api.get("/stats"))["timers"]["done"] == len(model) // 4

    await until_async(all_fired)
    return model


@pytest.mark.parametrize("states_are_rare", [True, False])
async def test_every_filter_finds_exactly_its_timers(any_api, monkeypatch, states_are_rare):
    monkeypatch.setattr(queries, "WINDOW", 20)
    if not states_are_rare:
        monkeypatch.setattr(queries, "RARE", 0)
    model = await fill(any_api)
    for state, tag, prefix in product(("", "failed", *STATES), ("", "t"), ("", "a/", "é")):
        expected = [
            name
            for name, (its_state, tags) in model.items()
            if state in ("", its_state) and tag in ("", *tags) and name.startswith(prefix)
        ]
        found = await listed(any_api, state=state, tag=tag, prefix=prefix, limit=17)
        if state and not (tag or prefix):
            found.sort()
        assert found == sorted(expected), (state, tag, prefix)


async def test_scheduled_come_soonest_first_and_ended_newest_first(any_api):
    api, years = any_api, {"a": 2103, "b": 2101, "c": 2102, "d": 2101, "e": 2101}
    await api.apply(*(api.start(n, {"at": f"{year}-01-01T00:00Z"}) for n, year in years.items()))
    assert await pages(api, state="scheduled", limit=2) == [["b", "d"], ["e", "c"], ["a"]]
    for name in "cabd":
        api.engine.clock.advance(5)
        await api.apply({"type": "cancel", "id": name})
    assert await pages(api, state="Cancelled", limit=2) == [["d", "b"], ["a", "c"]]


async def test_pages_are_full_however_far_apart_the_matches_lie(any_api, monkeypatch):
    monkeypatch.setattr(queries, "WINDOW", 5)
    monkeypatch.setattr(queries, "RARE", 0)
    api, paused = any_api, (7, 29, 30, 58)
    await api.apply(*(api.start(f"x{n:02}", tags=["t"], paused=n in paused) for n in range(70)))
    assert await pages(api, state="paused", tag="t", limit=3) == [["x07", "x29", "x30"], ["x58"]]


async def test_a_command_by_tag_shows_before_its_walk_is_done(api, monkeypatch):
    monkeypatch.setattr(TagWalker, "step", AsyncMock(return_value=None))
    await api.apply(*(api.start(f"x{n}", tags=["t"]) for n in range(3)))
    await api.apply({"type": "pause", "tag": "t"})
    assert await listed(api, state="scheduled") == []
    assert await listed(api, state="paused", tag="t") == ["x0", "x1", "x2"]


async def test_large_timers_make_short_pages_and_none_is_skipped(any_api, monkeypatch):
    monkeypatch.setattr(reads, "BATCH_BYTES", 25_000)
    api = any_api
    large = {"type": "publish", "topic": "t", "text": "x" * 10_000}
    await api.apply(
        *(api.start(f"{n:02}", **{"action": large} if n % 3 else {}) for n in range(20))
    )
    found = await pages(api)
    assert len(found) > 3
    assert [name for page in found for name in page] == [f"{n:02}" for n in range(20)]
    assert (await api("GET", "/api/export")).body.count(b"\n") == 20


async def test_a_bad_filter_is_named(api):
    for query, field in [
        ("state=sleeping", "state"),
        ("limit=0", "limit"),
        ("limit=1001", "limit"),
        ("cursor=AAAA", "cursor"),
        ("cursor=%C3%A9", "cursor"),
        ("tags=x", "tags"),
        ("tag=a&tag=b", "tag"),
        ("prefix=%FF", "prefix"),
    ]:
        assert (await api("GET", f"/api/timers?{query}")).fault == (400, field)


async def test_an_export_recreates_the_live_timers(any_api, start_api, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "STEP", 7)
    model = await fill(any_api)
    pretty = b'{"schedule": {"every": "1h"}, "action": {"type": "publish", "topic": "t",'
    await any_api.ok("PUT", "/api/timers/z", pretty + b' "message": {\r\n "n": 1.10,"s":"\\n"\n}}}')
    export = (await any_api("GET", "/api/export")).body
    lines = export.splitlines()
    live = [name for name, (state, _) in model.items() if state in ("scheduled", "paused")]
    assert [json.loads(line)["id"] for line in lines] == sorted([*live, "z"])
    assert b'{ "n": 1.10,"s":"\\n"}' in export

    other = await start_api(sql_url=f"sqlite:///{tmp_path}/other.db", scheduler_channel="other")
    await other.ok("POST", "/api/commands", b"[" + b",".join(lines) + b"]")
    assert (await other("GET", "/api/export")).body == export


async def test_an_export_that_breaks_off_cannot_pass_for_whole(api, monkeypatch):
    monkeypatch.setattr(queries, "STEP", 2)
    await api.apply(*(api.start(f"x{n}") for n in range(5)))
    read, database = reads.TimerReads.read, api.engine.store

    async def read_then_fail(self, ids):
        if "x2" in ids:
            raise OSError("gone")
        return await read(self, ids)

    monkeypatch.setattr(reads.TimerReads, "read", read_then_fail)
    with pytest.raises(aiohttp.ClientPayloadError):
        await api("GET", "/api/export")

    # HTTP/1.0, which some proxies speak, has no last chunk to miss.
    await until_async(lambda: not database.problem)
    reader, writer = await asyncio.open_connection("127.0.0.1", api.url.rpartition(":")[2])
    writer.write(b"GET /api/export HTTP/1.0\r\nHost: localhost\r\n\r\n")
    assert "not complete" in json.loads((await reader.read()).splitlines()[-1])["error"]["message"]
    writer.close()
