"""The figures for the whole cluster."""

from nsq_scheduler.schedules import format_time, parse_time
from tests.support.process import free_port
from tests.support.waiting import until_async


async def fires(api):
    return sum((await api.get("/api/activity"))["fired"]["fires"])


async def test_fires_are_summed_over_nodes_and_outlast_a_restart(start_api):
    first = await start_api(node_name="first")
    await first.apply(first.start("a", {"after": 0}), first.start("b", {"after": 0}))
    await first.until_state("b", "done")
    await first.stop()
    for name, total in (("second", 3), ("first", 4)):
        api = await start_api(node_name=name)
        await api.apply(api.start(name, {"after": 0}))
        await api.until_state(name, "done")
        await api.engine.heartbeat.report()
        assert await fires(api) == total
        await api.stop()


async def test_a_node_tells_the_others_what_is_wrong_with_it(start_api):
    api = await start_api(node_name="well")
    nowhere = f"127.0.0.1:{free_port()}"
    await start_api(
        wait=False, node_name="cut off", nsqd_tcp_addresses=nowhere, nsqd_http_addresses=nowhere
    )

    async def told():
        nodes = (await api.get("/api/nodes"))["nodes"]
        return [list(node["problems"]) for node in nodes] == [["bus"], []]

    await until_async(told)


HOUR = 3_600_000


async def forecast(api):
    async def counted():
        return (await api.get("/api/activity"))["upcoming"]

    return await until_async(counted)


async def test_each_hour_has_its_fires_and_lists_their_timers(any_api, monkeypatch):
    api = any_api
    monkeypatch.setattr("nsq_scheduler.store.timers.due_counts.WINDOW_TIMERS", 3)
    monkeypatch.setattr("nsq_scheduler.web.api.timers.COUNT_LIST_FOR_SECONDS", 60)
    now = api.engine.clock.now()
    start = now - now % HOUR + 2 * HOUR
    times = [start - 1] + [start] * 9 + [start + n * HOUR // 4 for n in range(9)]
    await api.apply(
        *(api.start(n, {"at": at}, tags=["t"]) for n, at in enumerate(times)),
        api.start("far", {"after": "27h"}),
        api.start("paused", {"every": "1m"}, paused=True),
        api.start("often", {"every": "1s", "start_at": start, "max_runs": 5000}, tags=["t"]),
        api.start(
            "twice", {"cron": "10,20 * * * *", "start_at": start, "end_at": start + 4 * HOUR}
        ),
        api.start("gaps", {"every": "3h", "start_at": start, "max_runs": 2}),
    )

    upcoming = await forecast(api)
    first = (start - parse_time(upcoming["from"])) // HOUR - 1
    expected = [1, 13 + 3600 + 2 + 1, 4 + 1400 + 2, 1 + 2, 2 + 1]
    assert upcoming["fires"][first : first + 5] == expected
    assert (sum(upcoming["fires"]), upcoming["estimated"]) == (sum(expected), False)
    soonest = (await api.get("/api/activity"))["soonest"]
    assert [parse_time(timer["next_at"]) for timer in soonest] == times[:6]

    async def due_in(hour, more=""):
        since, until = format_time(start + hour * HOUR), start + (hour + 1) * HOUR - 1
        path, ids, cursor = f"/api/timers?due_since={since}&due_until={until}&limit=2{more}", [], ""
        while cursor is not None:
            page = await api.get(f"{path}&cursor={cursor}")
            ids, cursor = ids + [timer["id"] for timer in page["timers"]], page["cursor"]
        assert (await api.get(f"{path}&count=true"))["count"] == len(ids)
        return ids

    assert await due_in(-1) == ["0"]
    assert await due_in(1) == ["14", "15", "16", "17", "often", "twice"]
    assert await due_in(1, "&tag=t") == ["14", "15", "16", "17", "often"]
    assert await due_in(2) == ["18", "twice"]
    assert await due_in(3) == ["gaps", "twice"]
    assert await due_in(6) == []
    for query, field in (
        ("due_until=2030-01-01T00:00Z&state=done", "state"),
        ("due_since=2031-01-01T00:00Z&due_until=2030-01-01T00:00Z", "due_until"),
    ):
        assert (await api("GET", f"/api/timers?{query}")).fault == (400, field)


async def test_the_repeats_of_very_many_timers_are_estimated(api, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.web.forecast.EXACT_TIMERS", 10)
    monkeypatch.setattr("nsq_scheduler.store.timers.due_counts.WINDOW_TIMERS", 50)
    now = api.engine.clock.now()
    schedule = {"every": "1h", "start_at": now + HOUR, "max_runs": 5}
    await api.apply(*(api.start(n, schedule) for n in range(200)))
    upcoming = await forecast(api)
    assert (sum(upcoming["fires"]), upcoming["estimated"]) == (1000, True)
