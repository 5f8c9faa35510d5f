"""The same conversations with the stand-in and with the real nsqd."""

import asyncio
import json
import struct
import time

import nsq
import pytest
from nsq import protocol

from nsq_scheduler.testing.standin import StandIn
from tests.bus.eager import EagerNsqd
from tests.support.process import http_request
from tests.support.waiting import until_async

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with EagerNsqd(tmp_path_factory.mktemp("nsqd")) as server:
        yield server


@pytest.fixture
async def standin():
    standin = StandIn()
    await standin.start()
    yield standin
    await standin.close()


@pytest.fixture(params=["standin", pytest.param("real", marks=pytest.mark.real_nsqd)])
def server(request):
    return request.getfixturevalue(request.param)


class Wire:
    def __init__(self, reader, writer):
        self.reader, self.writer, self.send = reader, writer, writer.write

    async def frame(self, timeout=5):
        async with asyncio.timeout(timeout):
            size = int.from_bytes(await self.reader.readexactly(4))
            return (await self.reader.readexactly(size))[4:]

    async def call(self, command):
        self.send(command)
        return await self.frame()

    async def message(self):
        return protocol.decode_message(await self.frame())

    async def assert_quiet(self, seconds=0.1):
        with pytest.raises(TimeoutError):
            await self.frame(seconds)


@pytest.fixture
async def connect(server):
    wires = []

    async def connect(topic=None, channel="c", **wishes):
        wire = Wire(*await asyncio.open_connection("127.0.0.1", server.tcp_port))
        wires.append(wire)
        wire.send(protocol.MAGIC_V2)
        assert await wire.call(protocol.identify({"output_buffer_size": -1, **wishes})) == b"OK"
        if topic:
            assert await wire.call(protocol.subscribe(topic, channel)) == b"OK"
        return wire

    yield connect
    for wire in wires:
        wire.writer.close()


async def test_the_first_channel_takes_the_backlog_and_every_channel_what_follows(connect, topic):
    producer = await connect()
    assert await producer.call(protocol.pub(topic, b"old")) == b"OK"
    first = await connect(topic, "first")
    first.send(protocol.ready(5))
    assert (await first.message()).body == b"old"
    second = await connect(topic, "second")
    second.send(protocol.ready(5))
    assert await producer.call(protocol.mpub(topic, [b"a", b"\x00\n\xff"])) == b"OK"
    for wire in (first, second):
        a, b = await wire.message(), await wire.message()
        assert (a.body, b.body) == (b"a", b"\x00\n\xff")
        assert (a.timestamp, a.id) < (b.timestamp, b.id)


async def test_rdy_bounds_what_is_in_flight(connect, topic):
    wire = await connect(topic)
    await wire.call(protocol.mpub(topic, [b"1", b"2"]))
    await wire.assert_quiet()
    wire.send(protocol.ready(1))
    first = await wire.message()
    await wire.assert_quiet()
    wire.send(protocol.finish(first.id))
    assert (await wire.message()).body == b"2"
    assert (await wire.call(protocol.finish(first.id))).startswith(b"E_FIN_FAILED")
    assert await wire.call(b"CLS\n") == b"CLOSE_WAIT"


async def test_requeue_and_timeout_redeliver_and_touch_postpones(connect):
    wire = await connect("t", msg_timeout=1000)
    await wire.call(protocol.pub("t", b"x"))
    wire.send(protocol.ready(1))
    first = await wire.message()
    wire.send(protocol.requeue(first.id, 0))
    assert (await wire.message()).attempts == 2
    await wire.assert_quiet(0.25)
    touched_at = time.monotonic()
    wire.send(protocol.touch(first.id))
    last = await wire.message()
    assert time.monotonic() - touched_at > 0.95
    assert (last.id, last.timestamp, last.attempts) == (first.id, first.timestamp, 3)


async def test_a_client_that_ignores_heartbeats_is_dropped(connect):
    silent, polite = await connect(heartbeat_interval=1000), await connect(heartbeat_interval=1000)
    for _ in range(2):
        assert await polite.frame() == b"_heartbeat_"
        polite.send(protocol.nop())
    assert b"_heartbeat_" in await asyncio.wait_for(silent.reader.read(), 5)
    assert await polite.call(protocol.pub("alive", b"x")) in (b"OK", b"_heartbeat_")


def sizes(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


@pytest.mark.parametrize(
    ("command", "error"),
    [
        (b"PUB a/b\n", b"E_BAD_TOPIC"),
        (b"MPUB " + b"t" * 65 + b"\n", b"E_BAD_TOPIC"),
        (b"SUB t c!\n", b"E_BAD_CHANNEL"),
        (b"PUB t\n" + sizes(0), b"E_BAD_MESSAGE"),
        (b"PUB t\n" + sizes(MIB + 1), b"E_BAD_MESSAGE PUB message too big 1048577 > 1048576"),
        (b"MPUB t\n" + sizes(9, 1, MIB + 1), b"E_BAD_MESSAGE MPUB message too big 1048577 >"),
        (b"MPUB t\n" + sizes(5 * MIB + 1), b"E_BAD_BODY MPUB body too big 5242881 > 5242880"),
        (b"MPUB t\n" + sizes(4, 0), b"E_BAD_BODY"),
        (b"IDENTIFY\n" + sizes(1) + b"{", b"E_BAD_BODY"),
        (b"RDY 1\n", b"E_INVALID"),
        (b"HELLO\n", b"E_INVALID"),
    ],
)
async def test_a_fatal_error_closes_the_connection(connect, command, error):
    wire = await connect()
    assert (await wire.call(command)).startswith(error)
    assert await wire.reader.read() == b""


async def test_http(server, connect, topic):
    async def post(query, body):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        status, answer = await asyncio.to_thread(
            http_request, server.http_port, "POST", f"/pub{query}", body, form
        )
        return status, answer if status == 200 else json.loads(answer)["message"]

    assert await asyncio.to_thread(http_request, server.http_port, "GET", "/ping") == (200, b"OK")
    assert await post("", b"x") == (400, "MISSING_ARG_TOPIC")
    assert await post("?topic=a%20b", b"x") == (400, "INVALID_TOPIC")
    assert await post("?topic=t", b"") == (400, "MSG_EMPTY")
    assert await post(f"?topic={topic}", b'{"a": "b&c=%ff"}') == (200, b"OK")
    wire = await connect(topic)
    wire.send(protocol.ready(1))
    assert (await wire.message()).body == b'{"a": "b&c=%ff"}'


async def test_statistics_follow_each_message(server, connect, topic):
    async def call(method, path, channel="c"):
        query = f"?format=json&topic={topic}&channel={channel}"
        status, answer = await asyncio.to_thread(
            http_request, server.http_port, method, path + query
        )
        return status, json.loads(answer or "{}")

    async def expect(*wanted):
        """The channel's depth and counts, then each client's counts."""
        async with asyncio.timeout(10):
            while True:
                [found] = (await call("GET", "/stats"))[1]["topics"]
                [channel] = found["channels"]
                counts = [channel[f"{name}_count"] for name in ("in_flight", "requeue", "timeout")]
                clients = [
                    (c["client_id"], c["message_count"], c["in_flight_count"], c["finish_count"])
                    for c in channel["clients"]
                ]
                if (channel["depth"], *counts, *clients) == wanted:
                    assert (found["topic_name"], channel["channel_name"]) == (topic, "c")
                    assert all(c["user_agent"] == "mine/1" for c in channel["clients"])
                    assert found["message_count"] == channel["message_count"] == 3
                    return channel

    assert await call("POST", "/channel/pause") == (404, {"message": "TOPIC_NOT_FOUND"})
    wire = await connect(topic, client_id="me", user_agent="mine/1", msg_timeout=2000)
    assert await call("POST", "/channel/pause", "x") == (404, {"message": "CHANNEL_NOT_FOUND"})
    assert not (await call("GET", "/stats", "x"))[1]["topics"]

    await call("POST", "/channel/pause")
    wire.send(protocol.ready(2))
    await wire.call(protocol.mpub(topic, [b"1", b"2", b"3"]))
    assert (await expect(3, 0, 0, 0, ("me", 0, 0, 0)))["paused"]
    await call("POST", "/channel/unpause")
    first, second = await wire.message(), await wire.message()
    await expect(1, 2, 0, 0, ("me", 2, 2, 0))
    wire.send(protocol.finish(first.id) + protocol.requeue(second.id, 0))
    await expect(0, 2, 1, 0, ("me", 4, 2, 1))
    wire.writer.close()
    await expect(0, 2, 1, 0)
    await expect(2, 0, 1, 2)


async def test_stock_pynsq(server, topic):
    addresses, bodies, answers = [f"127.0.0.1:{server.tcp_port}"], [], []
    reader = nsq.Reader(
        topic, "c", lambda m: bodies.append(m.body) or True, nsqd_tcp_addresses=addresses
    )
    writer = nsq.Writer(addresses)
    await until_async(lambda: writer.conns)
    writer.mpub(topic, [b"1", b"2"], lambda conn, answer: answers.append(answer))
    await until_async(lambda: len(bodies) == 2 and answers)
    assert (bodies, answers) == ([b"1", b"2"], [b"OK"])
    reader.close()
    for connection in list(writer.conns.values()):
        connection.close()


async def test_the_standin_serves_a_test_fixture(bus):
    standin, seen = StandIn(clock=lambda: 7), []
    standin.on_publish = lambda topic, body: seen.append((topic, body))
    await standin.start()
    publisher = await bus.ready_publisher(standin.tcp_port)
    await publisher.publish({"t": [b"a", b"b"]})
    assert (seen, standin.unfinished("t")) == ([("t", b"a"), ("t", b"b")], 2)
    subscriber, received = bus.subscriber(bus.cluster(standin.tcp_port), "t")
    await until_async(lambda: len(received) == 2)
    assert ([m.timestamp for m in received], standin.unfinished("t")) == ([7, 8], 2)
    subscriber.finish(received)
    await until_async(lambda: standin.unfinished("t") == 0)
    await standin.close()
    await until_async(lambda: not publisher.ready)
