"""The figures for the whole cluster."""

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
        await api.engine.presence.report()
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
