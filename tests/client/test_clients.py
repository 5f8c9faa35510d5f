"""Both clients, over both transports."""

import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from nsq_scheduler.client import (
    AsyncClient,
    Batch,
    Client,
    Invalid,
    Misconfigured,
    Raw,
    Rejected,
    Unavailable,
    after,
    every,
    publish,
)
from nsq_scheduler.testing.standin import StandIn
from tests.support.nsq import mpub
from tests.support.process import free_port
from tests.support.servers import any_nsqd
from tests.support.waiting import until

OUT = publish("out", text="x")


@pytest.fixture(params=["http", "nsq"])
def connect(request, scheduler):
    if request.param == "http":
        return lambda kind: kind.over_http(scheduler.url)
    return lambda kind: kind.over_nsq(scheduler.nsqd_address, wait=True)


def test_every_command(connect, scheduler, capsys):
    with connect(Client) as client:
        exact = publish("out", {"z": Decimal("1.10"), "a": 10**30, "r": Raw(b"1e2")})
        timer = client.start(42, every("1h"), exact, tags="orders", notify="events").timer
        assert (timer.id, timer.tags, timer.message["a"]) == ("42", ["orders"], 10**30)
        timer = client.modify(42, every("2h"), timer.action, notify=None).timer
        assert (timer.schedule, timer.notify) == ({"every": "2h"}, None)
        assert client.pause(42).timer.state == "paused"
        assert client.trigger(42).status == "applied"
        [fire] = scheduler.advance("3h")
        assert fire.body == b'{"z":1.10,"a":1%b,"r":1e2}' % (b"0" * 30)
        assert client.resume(42).timer.next_at > scheduler.now
        assert client.cancel(42, sent_at="2020-01-01T00:00Z").status == "stale"
        assert client.cancel(tag="orders").status == "applied"
        assert client.cancel("nothing").status == "not_found"
        assert scheduler.advance("1d") == []
    assert capsys.readouterr().out == ""


def test_a_batch_is_applied_in_order_around_a_bad_command(connect, scheduler):
    batch, message = Batch(), {"padding": "x" * 1000}
    for number in range(1200):  # More than one message, and more than one request.
        message["number"] = number
        batch.start(number % 2, after("1h"), publish("out", message))
    batch.start("bad", after("1h"), publish("out", text=""))
    batch.cancel(0)
    with connect(Client) as client, pytest.raises(Rejected, match=r"action\.text") as caught:
        client.send(batch)
    assert [reply.id for reply in caught.value.replies] == ["0", "1"] * 600 + ["bad", "0"]
    assert caught.value.replies[2].timer.message["number"] == 2
    assert [fire.message["number"] for fire in scheduler.advance("1h")] == [1199]


@pytest.mark.parametrize(
    ("field", "send"),
    [
        ("action.topic", lambda batch: batch.start("t", after("1h"), publish("my topic", {}))),
        ("action.topic", lambda batch: batch.modify("t", action={"type": "publish", "topic": ""})),
        ("notify", lambda batch: batch.start("t", after("1h"), OUT, notify="a/b")),
        ("reason", lambda batch: batch.cancel("t", reason="x" * 201)),
        ("topic", lambda _: Client.over_nsq(topic="the scheduler")),
    ],
)
def test_what_the_daemon_would_reject_unheard_is_not_sent(field, send):
    with pytest.raises(Invalid) as caught:
        send(Batch())
    assert caught.value.field == field


def test_notes_tags_and_a_tag_that_no_timer_has(connect):
    with connect(Client) as client:
        assert client.start("t", after("1h"), OUT, note="Hi", by="me").timer.note == "Hi"
        timer = client.modify("t", tags="new", paused=True, note=None, reason="why not").timer
        assert (timer.tags, timer.state, timer.note) == (["new"], "paused", None)
        assert client.cancel(tag="nwe").status == client.pause(tag="nwe").status == "not_found"
        batch = Batch()
        batch.start("u", after("1h"), OUT, tags=["newer"])
        batch.cancel(tag="newer")
        batch.cancel(tag="new")
        assert [reply.status for reply in client.send(batch)] == ["applied"] * 3


async def test_calls_at_once_each_get_their_own_reply(connect, scheduler):
    async with connect(AsyncClient) as client:
        replies = await asyncio.gather(*(client.start(n, after("1m"), OUT) for n in range(50)))
    with connect(Client) as client, ThreadPoolExecutor(8) as threads:
        replies += threads.map(lambda n: client.start(n, after("1m"), OUT), range(50, 100))
    assert [reply.timer.id for reply in replies] == list(map(str, range(100)))
    assert len(await scheduler.advance_async("1m")) == 100


async def test_reading_over_http(scheduler):
    batch = Batch()
    for number in range(600):
        batch.start(f"a/é {number}", after("1h"), OUT, tags=["even"] * (1 - number % 2))
    client = scheduler.async_client
    await client.send(batch)
    assert len({timer.id async for timer in client.timers()}) == 600
    assert len(list(scheduler.client.timers(tag="even", state="scheduled"))) == 300
    await client.start("hourly", every("1h"), OUT, tags=["even"], paused=True, reason="Not yet")
    assert [pause.reason async for pause in client.pauses("even")] == ["Not yet"]
    assert [pause.id for pause in scheduler.client.pauses("even")] == ["hourly"]
    await client.resume("hourly")
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    assert [timer.id async for timer in client.timers(due_since=tomorrow)] == ["hourly"]
    assert len(list(scheduler.client.timers(due_until=tomorrow))) == 601
    assert (await client.get("a/é 7")).action == OUT
    assert scheduler.client.get("nothing") is None


def test_without_waiting(scheduler):
    with Client.over_nsq(scheduler.nsqd_address) as client:
        reply = client.start(None, after("1m"), OUT)
        assert (reply.status, reply.timer) == ("sent", None)
        assert [fire.id for fire in scheduler.advance("1m")] == [reply.id]
        with pytest.raises(Invalid, match=r"schedule\.after: unknown unit"):
            client.start("a", after("5 minuts"), OUT)
        with pytest.raises(Invalid, match="nsqd takes at most"):
            client.start("a", after("1m"), publish("out", text="x" * 2**20))
        with pytest.raises(Misconfigured, match="over_http"):
            client.get("a")


def test_replies_through_real_servers(mysql_service, topic):
    mysql_service.daemon()
    address = mysql_service.nsqd.tcp_address
    for reply_topic in (None, f"{topic}.mine"):
        with Client.over_nsq(address, topic=topic, wait=True, reply_topic=reply_topic) as client:
            assert client.start(None, after("1h"), OUT).timer.state == "scheduled"


def test_absent_servers_are_unavailable(nsqd, topic):
    nowhere = f"127.0.0.1:{free_port()}"
    for client, words in [
        (Client.over_http(nowhere), "Connection refused"),
        (Client.over_nsq(nowhere, timeout=0.2), "Connection refused"),
        (Client.over_nsq(nsqd.tcp_address, topic=topic, wait=True, timeout=0.5), "no reply"),
    ]:
        with client, pytest.raises(Unavailable, match=words):
            client.cancel("a")


def test_a_stalled_nsqd_cannot_put_a_start_after_its_cancel(tmp_path, mysql_service, topic):
    service = mysql_service
    with any_nsqd(tmp_path / "first") as first:
        both = [first.tcp_address, service.nsqd.tcp_address]
        daemon = service.daemon(
            NSQD_TCP_ADDRESSES=",".join(both),
            NSQD_HTTP_ADDRESSES=f"{first.http_address},{service.nsqd.http_address}",
        )
        second = service.tap(topic)
        with Client.over_nsq(both, topic=topic) as client:
            client.cancel("warm-up")
            first.freeze()
            client.start("order", after("1h"), OUT)  # Fails over, and leaves a copy behind.
            client.cancel("order")
            first.thaw()
            # On waking, nsqd may time the connection out before it reads its copy. So give it one.
            [copy] = until(lambda: [body for body in second.bodies if b'"start"' in body])
            mpub(first.tcp_address, topic, [json.loads(copy)])

            def starts():
                lines = daemon.request("GET", "/metrics")[1].splitlines()
                return sum(float(line.split()[-1]) for line in lines if 'type="start"' in line)

            until(lambda: starts() >= 2, timeout=20)
        status, timer = daemon.request("GET", "/api/timers/order")
        assert status == 404 or timer["state"] == "cancelled"


async def test_sent_at_is_by_the_clock_of_nsqd():
    """This host's clock is an hour slow."""
    buses = [StandIn(lambda: time.time_ns() + 3600 * 10**9) for _ in range(2)]
    sent = []
    for bus in buses:
        bus.on_publish = lambda topic, body: topic == "scheduler" and sent.extend(json.loads(body))
        await bus.start()
    for addresses in ([f"127.0.0.1:{bus.tcp_port}" for bus in buses[:n]] for n in (1, 2)):
        async with AsyncClient.over_nsq(addresses) as client:
            before = time.time() + 3600
            await client.cancel("a")
    for bus in buses:
        await bus.close()
    assert "sent_at" not in sent[0]
    assert before < sent[1]["sent_at"] / 1000 < before + 60


def test_it_loads_no_database_code_and_survives_a_fork(scheduler):
    program = f"""
import os, sys, warnings
from nsq_scheduler.client import Client, after, publish
warnings.filterwarnings("ignore", ".*use of fork")  # From 3.12, for any process with threads.
for client in Client.over_http({scheduler.url!r}), Client.over_nsq({scheduler.nsqd_address!r}):
    client.start(None, after("1m"), publish("out", "parent"))
    if not os.fork():
        client.start(None, after("1m"), publish("out", "child"))
        sys.exit()
    os.wait()
    client.start(None, after("1m"), publish("out", "parent"))
assert "sqlalchemy" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert sorted(f.message for f in scheduler.advance("1m")) == ["child"] * 2 + ["parent"] * 4
