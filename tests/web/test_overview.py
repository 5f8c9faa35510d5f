"""The figures for the whole cluster."""

from nsq_scheduler.schedules import parse_time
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


async def test_timers_are_counted_by_their_hour_and_by_tag(any_api, monkeypatch):
    api, hour = any_api, 3_600_000
    monkeypatch.setattr("nsq_scheduler.store.timers.due_counts.STEP_ROWS", 3)
    now = api.engine.clock.now()
    second_hour = now - now % hour + 2 * hour
    times = [second_hour - 1] + [second_hour] * 9 + [second_hour + n * hour // 4 for n in range(9)]
    starts = [api.start(n, {"at": at}, tags=["t"]) for n, at in enumerate(times)]
    await api.apply(*starts, api.start("far", {"after": "25h"}), api.start("p", paused=True))

    async def counted():
        return (await api.get("/api/activity"))["upcoming"]

    upcoming = await until_async(counted)
    first = (second_hour - parse_time(upcoming["from"])) // hour - 1
    assert upcoming["timers"][first : first + 4] == [1, 13, 4, 1]
    assert sum(upcoming["timers"]) == len(times)
    soonest = (await api.get("/api/activity"))["soonest"]
    assert [parse_time(timer["next_at"]) for timer in soonest] == times[:6]
    assert (await api.get("/api/tags/t"))["timers"]["scheduled"] == len(times)
