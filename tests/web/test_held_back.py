"""What holds timers back, and what does not, on a node in this process."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from nsq_scheduler.model.ordering.stamp import IN_TIME_MS
from nsq_scheduler.schedules import parse_time
from tests.support.certs import Authority
from tests.support.nsq import mpub
from tests.support.process import free_port
from tests.support.servers import Lookupd, Nsqd
from tests.support.waiting import until_async

from .conftest import path_of


async def held_back(api):
    async def look():
        return (await api.get("/stats"))["held_back"]

    return await until_async(look, timeout=30)


async def test_a_resume_fires_no_overdue_timer_ahead_of_an_earlier_cancel(api, nsqd, topic):
    names, channel = ("by id", "by tag", "kept"), f"topic={topic}&channel=nsq_scheduler"
    await api.apply(*(api.start(name, {"after": 0}, paused=True, tags=[name]) for name in names))
    await api.apply(api.start("fresh proof", {"after": 2 * IN_TIME_MS}))
    await api.until_state("fresh proof", "done")
    nsqd.request("POST", f"/channel/pause?{channel}")
    await asyncio.sleep(0.01)  # nsqd does not say when it has stopped sending.
    mpub(nsqd.tcp_address, topic, [{"type": "cancel", "id": name} for name in names[:2]])
    await api.apply(
        {"type": "resume", "id": "by id"},
        {"type": "resume", "tag": "by tag"},
        {"type": "resume", "id": "kept"},
    )
    await held_back(api)
    nsqd.request("POST", f"/channel/unpause?{channel}")
    await api.until_state("kept", "done")
    assert [(await api.get(path_of(name)))["state"] for name in names[:2]] == ["cancelled"] * 2


async def test_a_wrong_http_address_holds_timers_and_makes_the_node_unready(start_api, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.engine.engine.UNREADY_WHEN_HELD_MS", 1000)
    wrong = f"127.0.0.1:{free_port()}"
    api = await start_api(nsqd_http_addresses=wrong, silence_limit="100ms")
    await api.apply(api.start("a", {"after": 0}))
    held = await held_back(api)
    assert held["cause"].endswith(f"statistics at http://{wrong}: Connection refused")
    ready = await api("GET", "/ready")
    assert ready.status == 503
    assert ready.json == {"timers": f"held back since {held['since']}: {held['cause']}"}


async def test_past_the_limit_timers_go_on_firing_without_statistics(start_api):
    nowhere = f"127.0.0.1:{free_port()}"
    # It may never be ready, since the limit can pass while it starts.
    api = await start_api(wait=False, nsqd_http_addresses=nowhere, catch_up_limit="500ms")
    await until_async(lambda: not api.engine.store.problem)
    await api.apply(api.start("tick", {"every": 100}))
    await until_async(lambda: api.engine.metrics.fires.total())
    await until_async(lambda: api.engine.monitor.patience.passes)
    assert api.engine.horizon.until(now := api.engine.clock.now()) >= now
    stats = await api.get("/stats")
    assert [each["state"] for each in stats["away"].values()] == ["passed_over"]
    assert "cannot read the statistics" in stats["problems"]["commands"]


async def test_a_paused_channel_with_commands_shows_with_no_timer_due(api, nsqd, topic):
    channel = f"topic={topic}&channel=nsq_scheduler"
    nsqd.request("POST", f"/channel/pause?{channel}")
    await asyncio.sleep(0.01)  # nsqd does not say when it has stopped sending.
    mpub(nsqd.tcp_address, topic, [api.start("a"), api.start("b")])
    await until_async(lambda: "2 messages" in api.engine.problems.get("commands", ""))
    problems = {
        "commands": f"nsqd {nsqd.tcp_address}: the channel is paused, with 2 messages in it"
    }
    ready = await api("GET", "/ready")
    assert (ready.status, ready.json) == (503, problems)
    await api.engine.heartbeat.report()
    assert (await api.get("/api/nodes"))["nodes"][0]["problems"] == problems
    nsqd.request("POST", f"/channel/unpause?{channel}")
    await until_async(lambda: not api.engine.problems)


@pytest.mark.real_nsqd
async def test_deferred_commands_delay_no_timer(start_api, nsqd, topic):
    api = await start_api(catch_up_limit="1h")
    cancel = json.dumps({"type": "cancel", "id": "other"})
    nsqd.request("POST", f"/pub?topic={topic}&defer=600000", cancel)
    await api.apply(api.start("a", {"after": 2 * IN_TIME_MS}))
    await api.until_state("a", "done")


@asynccontextmanager
async def without_a_connection(engine):
    """Takes every connection that commands may use."""
    taken, release = asyncio.Semaphore(0), asyncio.Event()

    async def hold(session):
        taken.release()
        await release.wait()

    store = engine.store
    holders = [asyncio.create_task(store.transact(hold)) for _ in range(store.shared_connections)]
    for _ in holders:
        await taken.acquire()
    try:
        yield
    finally:
        release.set()
        await asyncio.gather(*holders)


async def test_commands_that_seem_old_delay_timers_only_by_the_margin(api, nsqd, topic):
    """As deferred ones do, or those of an nsqd whose clock is behind."""
    engine = api.engine
    engine.clock.advance(20_000)
    sent_at = engine.clock.now()
    async with without_a_connection(engine):
        mpub(nsqd.tcp_address, topic, [{"type": "cancel", "id": "other"}])
        await until_async(lambda: engine.intake.caught_up_to(2**62) < 2**62)
        assert engine.intake.caught_up_to(2**62) >= sent_at - IN_TIME_MS


async def test_a_wait_for_the_connection_is_reported_and_the_cancel_wins(start_api):
    api = await start_api(poll_every=600_000)
    engine = api.engine
    await api.apply(api.start("a", {"after": "1h"}), api.start("b", {"after": "1h"}))
    due = parse_time((await api.get(path_of("b")))["next_at"])
    async with without_a_connection(engine):
        cancelling = asyncio.create_task(api.apply({"type": "cancel", "id": "a"}))
        await until_async(lambda: engine.intake.caught_up_to(2**62) < 2**62)
        engine.clock.advance(3_601_000)
        engine.firing.alarm.set(due)
        held = await until_async(lambda: engine.horizon.held_back)
        assert held.cause == "this node is waiting for the database to store commands"
    await cancelling
    await api.until_state("b", "done")
    assert (await api.get(path_of("a")))["state"] == "cancelled"


async def test_messages_are_finished_in_the_order_received(api, nsqd, topic, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.subscriber.STUCK_AFTER_SECONDS", 600)
    intake, has_begun, may_commit = api.engine.intake, asyncio.Event(), asyncio.Event()
    apply = intake.apply

    async def apply_the_first_last(requests, *rest):
        requests = list(requests)
        if requests[0].id == "first":
            has_begun.set()
            await may_commit.wait()
        await apply(requests, *rest)

    def in_flight():
        return nsqd.channel(topic, "nsq_scheduler")["in_flight_count"]

    intake.apply = apply_the_first_last
    mpub(nsqd.tcp_address, topic, [api.start("first")])
    await has_begun.wait()
    mpub(nsqd.tcp_address, topic, [api.start("second")])
    await until_async(lambda: sum(api.engine.metrics.commands.values()))
    await api.get(path_of("second"))
    held = in_flight()
    may_commit.set()
    assert held == 2
    await until_async(lambda: not in_flight())


@pytest.mark.real_nsqd
async def test_an_nsqd_that_requires_tls_is_followed_to_its_https_port(start_api, tmp_path):
    ca = Authority(tmp_path)
    identity = ca.server()
    flags = (f"--tls-cert={identity.cert}", f"--tls-key={identity.key}", "--tls-required=true")
    with Nsqd(tmp_path, *flags) as nsqd:
        settings = {name.lower(): value for name, value in nsqd.settings.items()}
        api = await start_api(nsq_tls_ca=str(ca.cert), **settings)
        await api.apply(api.start("a", {"after": 0}))
        await api.until_state("a", "done")
        await api.stop()


@pytest.mark.real_nsqd
async def test_an_nsqd_that_has_just_joined_is_waited_for(start_api, tmp_path, topic, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.cluster.POLL_EVERY_SECONDS", 600)
    with Lookupd(tmp_path) as lookupd:
        api = await start_api(lookupd_http_addresses=lookupd.http_address)
        await api.apply(api.start("doomed"), api.start("kept"))
        with Nsqd(tmp_path, f"--lookupd-tcp-address={lookupd.tcp_address}") as joined:
            mpub(joined.tcp_address, topic, [{"type": "cancel", "id": "doomed"}])
            await until_async(lambda: topic in lookupd.request("GET", "/topics")["topics"])
            soon = {"type": "modify", "schedule": {"after": IN_TIME_MS + 1}}
            await api.apply(soon | {"id": "doomed"}, soon | {"id": "kept"})
            await api.until_state("kept", "done")
            assert (await api.get(path_of("doomed")))["state"] == "cancelled"
            await api.stop()
