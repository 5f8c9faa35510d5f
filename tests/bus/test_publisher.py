import asyncio
import time

import pytest

from nsq_scheduler.engine.clock import Clock
from nsq_scheduler.engine.intake import reply_topics
from nsq_scheduler.engine.loop import Alarm
from nsq_scheduler.errors import Unavailable
from tests.support.nsq import Tap
from tests.support.proxy import Proxy
from tests.support.servers import Lookupd
from tests.support.waiting import until_async

MIB = 1024 * 1024


def count(nsqd, topic):
    return sum(t["message_count"] for t in nsqd.stats()["topics"] if t["topic_name"] == topic)


async def test_bad_messages_are_refused_alone(bus, nsqd, topic, any_loop):
    publisher = await bus.ready_publisher(nsqd.tcp_port)
    large = [bytes([n]) * MIB for n in range(6)]  # more than one MPUB holds
    with Tap(nsqd.tcp_address, topic) as tap:
        refusals = await publisher.publish(
            {
                "a b": [b"x"],
                "line\n": [b"x"],
                "unused": [],
                topic: [b"first", b"", b"x" * (MIB + 1), *large],
            }
        )
        tap.wait(7)
    assert tap.bodies == [b"first", *large]
    places = [(refusal.topic, refusal.index) for refusal in refusals]
    assert places == [("a b", 0), ("line\n", 0), (topic, 1), (topic, 2)]
    assert "at most 1048576" in refusals[-1].reason


async def test_it_writes_before_it_first_waits(bus, nsqd, topic, any_loop):
    publisher = await bus.ready_publisher(nsqd.tcp_port)
    with Tap(nsqd.tcp_address, topic) as tap:
        publishing = publisher.publish({topic: [b"x"]})
        publishing.send(None)
        assert tap.wait(1)[0].body == b"x"  # with the loop blocked
        publishing.close()
    assert await publisher.publish({topic: [b"y"]}) == []


@pytest.mark.real_nsqd
@pytest.mark.parametrize("size", [2000, MIB])
async def test_limits_lower_than_configured_harm_nobody_else(bus, launch, size, any_loop):
    nsqd = launch("--max-msg-size=1000", "--max-body-size=5000")
    publisher = bus.publisher(bus.cluster(nsqd.tcp_port))
    await publisher.wait_ready()

    async def bystander():
        for _ in range(30):
            assert publisher.ready
            assert await publisher.publish({"other": [b"x"]}) == []

    bodies = [b"x" * 1000] * 20 + [b"x" * size] * 4 + [b"last"]
    refusals, *_ = await asyncio.gather(publisher.publish({"t": bodies}), bystander(), bystander())
    assert sorted(refusal.index for refusal in refusals) == [20, 21, 22, 23]
    assert (count(nsqd, "t"), count(nsqd, "other")) == (21, 60)
    assert publisher.max_msg_size < size


@pytest.mark.real_nsqd
async def test_after_an_unexplained_reset_it_asks_for_the_limits(bus, launch):
    nsqd = launch("--max-msg-size=1000")
    with Proxy(nsqd.tcp_port) as proxy:
        publisher = await bus.ready_publisher(proxy.port)
        proxy.stall()
        publishing = asyncio.create_task(publisher.publish({"t": [b"x"]}))
        await asyncio.sleep(0)
        proxy.cut()
        proxy.heal()
        assert await publishing == []
    assert (publisher.max_msg_size, count(nsqd, "t")) == (1000, 1)


@pytest.mark.real_nsqd
async def test_an_outage_fails_at_once_and_is_logged_once(bus, launch, logs, any_loop):
    nsqd = launch()
    nsqd.kill()
    publisher = bus.publisher(bus.cluster(nsqd.tcp_port))
    await until_async(lambda: "Connection refused" in publisher.problem)
    with pytest.raises(Unavailable, match=f"nsqd {nsqd.tcp_address}: Connection refused"):
        await publisher.publish({"t": [b"x"]})
    await asyncio.sleep(0.3)  # another retry
    nsqd.start()
    await publisher.wait_ready()
    assert await publisher.publish({"t": [b"x"]}) == []
    assert [line["event"] for line in logs] == ["nsqd unavailable", "nsqd connected"]


@pytest.mark.real_nsqd
@pytest.mark.parametrize("fault", ["freeze", "kill"])
async def test_failover(bus, launch, fault):
    first, second = launch(), launch()
    publisher = await bus.ready_publisher(first.tcp_port, second.tcp_port)
    getattr(first, fault)()
    assert await publisher.publish({"t": [b"1", b"2"], "u": [b"3"]}) == []
    assert (count(second, "t"), count(second, "u")) == (2, 1)
    await until_async(lambda: not publisher.connections()[first.tcp_address])
    assert publisher.ready


@pytest.fixture
async def flaky_port():
    """An nsqd that confirms one MPUB, and then goes for good."""

    async def confirm_one(reader, writer):
        await reader.readuntil(b"}")
        offer = b'{"max_rdy_count": 1}'
        writer.write((len(offer) + 4).to_bytes(4) + bytes(4) + offer)
        await reader.readuntil(b"MPUB")
        writer.write(b"\0\0\0\6\0\0\0\0OK")
        flaky.close()
        writer.close()

    flaky = await asyncio.start_server(confirm_one, "127.0.0.1")
    return flaky.sockets[0].getsockname()[1]


@pytest.mark.real_nsqd
async def test_only_unconfirmed_chunks_fail_over(bus, launch, flaky_port):
    nsqd = launch()
    publisher = await bus.ready_publisher(flaky_port, nsqd.tcp_port)
    await publisher.publish({"t": [b"1"], "u": [b"2"]})
    assert (count(nsqd, "t"), count(nsqd, "u")) == (0, 1)


async def test_an_outage_does_not_hide_what_was_confirmed(bus, flaky_port):
    publisher = await bus.ready_publisher(flaky_port)
    refusals = await publisher.publish({"t": [b"1"], "u": [b"2"]})
    assert [(refusal.topic, refusal.temporary) for refusal in refusals] == [("u", True)]


@pytest.mark.real_nsqd
async def test_a_topic_that_nsqd_cannot_write_is_the_only_one_refused(bus, launch, monkeypatch):
    nsqd = launch("--mem-queue-size=2")
    nsqd.spoil("bad")
    publisher = await bus.ready_publisher(nsqd.tcp_port)
    refusals = await publisher.publish({"a": [b"1"], "bad": [b"2"] * 3, "z": [b"3"]})
    assert [(r.topic, r.index, r.temporary) for r in refusals] == [
        ("bad", index, True) for index in range(3)
    ]
    assert "E_MPUB_FAILED" in refusals[0].reason
    assert (count(nsqd, "a"), count(nsqd, "z")) == (1, 1)

    # From then on it is known which messages nsqd took before it failed.
    monkeypatch.setattr("nsq_scheduler.bus.limits.REST_SECONDS", 0.2)
    nsqd.request("POST", "/topic/empty?topic=bad")
    nsqd.spoil("bad", file=1)
    await asyncio.sleep(0.2)
    refusals = await publisher.publish({"bad": [b"2"] * 3})
    assert [refusal.index for refusal in refusals] == [2]


@pytest.mark.real_nsqd
async def test_another_nsqd_takes_the_topic_that_one_cannot_write(bus, launch):
    first, second = launch("--mem-queue-size=0"), launch()
    first.spoil("bad")
    publisher = await bus.ready_publisher(first.tcp_port, second.tcp_port)
    assert await publisher.publish({"a": [b"1"], "bad": [b"2"], "z": [b"3"]}) == []
    assert [count(first, t) + count(second, t) for t in ("a", "bad", "z")] == [1, 1, 1]


@pytest.mark.real_nsqd
async def test_a_hung_nsqlookupd_doubles_no_message(bus, launch):
    lookupd = launch(kind=Lookupd)
    nsqd = launch(
        f"--lookupd-tcp-address={lookupd.tcp_address}", "--http-client-request-timeout=3s"
    )
    await until_async(lambda: lookupd.request("GET", "/nodes")["producers"])
    publisher = await bus.ready_publisher(nsqd.tcp_port)
    lookupd.freeze()
    assert await publisher.publish({topic: [b"x"] for topic in "abcde"}) == []
    assert [count(nsqd, topic) for topic in "abcde"] == [1] * 5


async def test_silence_ends_a_publish_and_a_subscription(bus, nsqd, topic):
    with Proxy(nsqd.tcp_port) as proxy:
        publisher = await bus.ready_publisher(proxy.port)
        subscriber, _ = bus.subscriber(bus.cluster(proxy.port), topic)
        await until_async(lambda: not subscriber.problem)
        proxy.stall()
        publishing = asyncio.create_task(publisher.publish({topic: [b"x"]}))
        with pytest.raises(Unavailable, match="silent"):
            await publishing
        await until_async(lambda: subscriber.problem)
        proxy.heal()
        await until_async(lambda: publisher.ready and not subscriber.problem)


async def test_our_own_blocked_loop_is_not_taken_for_silence(bus, nsqd, topic, logs, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.connection.SILENCE_LIMIT_SECONDS", 0.3)
    monkeypatch.setattr("nsq_scheduler.bus.publisher.TIMEOUT_SECONDS", 0.3)
    publisher = await bus.ready_publisher(nsqd.tcp_port)
    asyncio.get_running_loop().call_soon(time.sleep, 0.5)
    assert await publisher.publish({topic: [b"x"]}) == []
    assert await publisher.publish({topic: [b"x"]}) == []
    assert [line["event"] for line in logs] == ["nsqd connected"]


@pytest.mark.real_nsqd
async def test_the_http_port_is_named_as_the_mistake(bus, nsqd):
    publisher = bus.publisher(bus.cluster(nsqd.http_port))
    await until_async(lambda: "is this the right port?" in publisher.problem)


@pytest.mark.real_nsqd
async def test_a_reply_topic_that_was_left_is_cleared_away(bus, launch, monkeypatch):
    monkeypatch.setattr(reply_topics, "IDLE_SECONDS", 0)
    nsqd = launch()
    publisher = await bus.ready_publisher(nsqd.tcp_port)
    reader, received = bus.subscriber(bus.cluster(nsqd.tcp_port), "read#ephemeral")
    await until_async(lambda: not reader.problem)
    replies = {"read#ephemeral": [b"x"], "left#ephemeral": [b"x"], "durable": [b"x"]}
    await publisher.publish(replies)
    tidier = reply_topics.ReplyTopics(Alarm(Clock()), publisher)
    tidier.note(replies)
    while await tidier.step(0):
        pass

    def depths():
        return {topic["topic_name"]: topic["depth"] for topic in nsqd.stats()["topics"]}

    await until_async(lambda: received and depths() == {"read#ephemeral": 0, "durable": 1})
