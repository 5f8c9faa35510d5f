"""The monitor, with nsqd that stop, go silent, or are not the ones that they seem."""

import asyncio
import json
import time
from contextlib import ExitStack

import pytest

from nsq_scheduler.bus.cluster import Cluster
from nsq_scheduler.bus.config import BusConfig
from nsq_scheduler.bus.monitor import Monitor
from nsq_scheduler.bus.presence import Patience
from nsq_scheduler.bus.reading import parse_reading
from nsq_scheduler.bus.subscriber import Subscriber
from nsq_scheduler.errors import Misconfigured
from tests.support.nsq import mpub, publish
from tests.support.proxy import Proxy
from tests.support.servers import Lookupd, Nsqd, any_nsqd
from tests.support.waiting import until_async


class Node:
    """A monitor, and a subscriber that finishes all it gets unless `is_finishing` is false."""

    def __init__(self, ports=(), lookupd=(), silence=600, limit=600):
        urls = {("127.0.0.1", tcp): f"http://127.0.0.1:{http}" for tcp, http in ports}
        self.cluster = Cluster(BusConfig(tuple(urls), lookupd, urls))
        self.monitor = Monitor(self.cluster, "t", "c", Patience(silence, limit))
        self.subscriber = Subscriber(self.cluster, "t", "c", self._receive)
        self.received, self.is_finishing = [], True
        for part in (self.cluster, self.monitor, self.subscriber):
            part.start()
        self.subscriber.resume()

    def _receive(self, messages):
        self.received += [message.body for message in messages]
        if self.is_finishing:
            self.subscriber.finish(messages)

    @property
    def states(self):
        return [presence.state for presence in self.monitor.away]

    async def prove(self, timeout=10):
        """Wait as a timer that is due now would."""
        self.monitor.want(now := time.monotonic())
        await until_async(lambda: self.monitor.finished_before >= now, timeout)

    async def assert_held(self, cause):
        await until_async(lambda: cause in self.monitor.obstacle)
        with pytest.raises(TimeoutError):
            await self.prove(timeout=0.4)

    async def close(self):
        await self.subscriber.close()
        self.cluster.close()
        await self.monitor.close()


@pytest.fixture
async def start_node():
    nodes = []
    yield lambda *given, **named: nodes.append(Node(*given, **named)) or nodes[-1]
    for node in nodes:
        await node.close()


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def two(tmp_path, keep):
    return keep(any_nsqd(tmp_path)), keep(any_nsqd(tmp_path))


def ports(*nsqds):
    return [(nsqd.tcp_port, nsqd.http_port) for nsqd in nsqds]


class Link:
    """The way to both ports of an nsqd."""

    def __init__(self, nsqd, keep):
        self.tcp, self.http = keep(Proxy(nsqd.tcp_port)), keep(Proxy(nsqd.http_port))
        self.tcp_port, self.http_port = self.tcp.port, self.http.port

    def do(self, action):
        for proxy in (self.tcp, self.http):
            getattr(proxy, action)()


@pytest.mark.parametrize("has_proxy", [False, True])
async def test_an_idle_nsqd_that_exits_holds_nothing_until_back(two, start_node, keep, has_proxy):
    node = start_node(ports(two[0], Link(two[1], keep) if has_proxy else two[1]))
    await node.prove()
    two[1].stop()
    for _ in range(10):
        await node.prove()
    assert (node.states, node.monitor.patience.passes) == (["stopped"], 0)

    node.is_finishing = False
    two[1].start()
    publish(two[1].tcp_address, "t", b"cancel")
    with pytest.raises(TimeoutError):
        await node.prove(timeout=0.4)


@pytest.mark.parametrize("way", ["paused", "flooded"])
async def test_an_nsqd_that_exits_with_commands_is_waited_for(two, start_node, way):
    node = start_node(ports(*two), silence=0)
    await node.prove()
    if way == "paused":
        two[1].request("POST", "/channel/pause?topic=t&channel=c")
        await asyncio.sleep(0.01)  # nsqd does not say when it has stopped sending.
        publish(two[1].tcp_address, "t", b"cancel")
        problem = await until_async(lambda: node.monitor.problem)  # With nothing waiting for it.
        assert problem == f"nsqd {two[1].tcp_address}: the channel is paused, with 1 message in it"
    else:
        node.is_finishing = False
        mpub(two[1].tcp_address, "t", [b"cancel"] * 5000)
        await until_async(lambda: len(node.received) >= 100)
    two[1].kill()
    await node.assert_held("Connection refused")


async def test_after_a_cut_from_all_each_nsqd_is_waited_for(two, start_node, keep):
    links = [Link(nsqd, keep) for nsqd in two]
    node = start_node(ports(*links), silence=0)
    await node.prove()
    links[1].do("refuse")
    await node.prove()
    links[0].do("refuse")
    await until_async(lambda: node.subscriber.problem)
    for nsqd in two:
        publish(nsqd.tcp_address, "t", b"cancel")
    links[0].do("heal")
    await until_async(lambda: node.received)
    await node.assert_held(f"nsqd {links[1].tcp.address}")
    links[1].do("heal")
    await node.prove()
    assert len(node.received) == 2


async def test_a_refusal_that_was_the_networks_is_reported_afterwards(two, start_node, keep, logs):
    link = Link(two[1], keep)
    node = start_node(ports(two[0], link))
    await node.prove()
    link.do("refuse")
    await node.prove()
    link.do("heal")
    await until_async(lambda: not node.states)
    [error] = [line for line in logs if line["log_level"] == "error"]
    assert "had not stopped" in error["cause"] and node.monitor.patience.passes == 1


async def test_an_nsqd_that_runs_is_waited_for_while_our_subscription_is_down(
    two, start_node, keep
):
    link = Link(two[1], keep)
    node = start_node(ports(two[0], link), silence=0)
    await node.prove()
    link.tcp.refuse()
    publish(two[1].tcp_address, "t", b"cancel")
    node.monitor.want(time.monotonic())
    await node.assert_held("do not list our connection")
    await node.assert_held("do not list our connection")  # By now commands may have gathered.
    two[1].stop()
    await node.assert_held(f"cannot read the statistics at http://{link.http.address}")


async def test_the_statistics_of_another_nsqd_prove_nothing(two, start_node):
    first, second = two
    node = start_node([*ports(first), (second.tcp_port, first.http_port)], silence=0)
    await until_async(lambda: all(node.subscriber.connections().values()))
    await node.assert_held(f"nsqd {second.tcp_address}: the statistics at")
    check, url = node.monitor.statistics.check, f"http://{first.http_address}"
    await check(("127.0.0.1", first.tcp_port), url)
    with pytest.raises(Misconfigured, match=r"do not list our connection.*NSQD_HTTP_ADDRESSES"):
        await check(("127.0.0.1", second.tcp_port), url)


async def test_past_the_limit_only_the_unreadable_nsqd_is_passed_over(two, start_node, keep):
    link = Link(two[1], keep)
    link.http.refuse()
    node = start_node(ports(two[0], link), limit=0.3)
    for _ in range(3):
        await node.prove()
    assert (node.states, node.monitor.patience.passes) == (["passed_over"], 1)
    assert "cannot read the statistics" in node.monitor.problem
    node.is_finishing = False
    publish(two[0].tcp_address, "t", b"cancel")
    await node.assert_held("1 message still with")
    link.http.heal()
    await until_async(lambda: not node.states and not node.monitor.problem)


@pytest.mark.real_nsqd
async def test_a_lone_nsqd_that_is_replaced_is_not_waited_for(launch, start_node, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.cluster.POLL_EVERY_SECONDS", 0.2)
    lookupd = launch(kind=Lookupd)
    old = launch(announce := f"--lookupd-tcp-address={lookupd.tcp_address}")
    node = start_node(lookupd=(lookupd.http_address,))
    await until_async(lambda: not node.subscriber.problem)
    await node.prove()
    old.stop()
    await until_async(lambda: node.subscriber.problem)
    new = launch(announce)
    await until_async(lambda: node.subscriber.connections().get(new.tcp_address))
    await node.prove()
    assert list(node.monitor.discovered) == [new.tcp_address]


@pytest.mark.real_nsqd
async def test_an_nsqd_that_nsqlookupd_has_forgotten_is_dialled_again(launch, start_node):
    lookupd = launch(kind=Lookupd)
    nsqd = launch(f"--lookupd-tcp-address={lookupd.tcp_address}")
    await until_async(lambda: lookupd.request("GET", "/nodes")["producers"])
    node = start_node(lookupd=(lookupd.http_address,))
    await node.prove()
    lookupd.kill()
    lookupd.start()
    await node.cluster.refresh(lookupd.http_address)
    assert not node.cluster.addresses
    nsqd.request("POST", "/channel/delete?topic=t&channel=c")  # That closes our connections.
    await until_async(lambda: not node.subscriber.problem and nsqd.channel("t", "c"))
    await node.prove()


@pytest.mark.real_nsqd
async def test_a_forgotten_nsqd_that_refuses_us_has_not_left(launch, start_node, keep):
    lookupd = launch(kind=Lookupd)
    nsqd = Nsqd(lookupd.directory)
    link = Link(nsqd, keep)
    nsqd.flags = (
        f"--lookupd-tcp-address={lookupd.tcp_address}",
        f"--broadcast-tcp-port={link.tcp_port}",
        f"--broadcast-http-port={link.http_port}",
    )
    keep(nsqd)
    await until_async(lambda: lookupd.request("GET", "/nodes")["producers"])
    node = start_node(lookupd=(lookupd.http_address,))
    await node.prove()
    lookupd.kill()
    lookupd.start()
    await node.cluster.refresh(lookupd.http_address)
    link.do("refuse")
    await node.assert_held("Connection refused")
    await node.cluster.refresh(lookupd.http_address)
    assert node.states == ["awaited"]


def test_a_reading_is_of_our_topic_and_channel_by_name():
    queue = {"depth": 0, "backend_depth": 0, "message_count": 0, "paused": False}
    counts = {f"{name}_count": 0 for name in ("in_flight", "deferred", "requeue", "timeout")}
    channels = [queue | counts | {"channel_name": name, "clients": []} for name in "bc"]
    topics = [queue | {"topic_name": name, "channels": channels} for name in "st"]
    body = json.dumps({"start_time": 1, "topics": topics}).encode()
    reading = parse_reading(body, "t", "c")
    assert (reading.topic.topic_name, reading.channel.channel_name) == ("t", "c")
    assert parse_reading(body, "u", "c") is parse_reading(body, "t", "d") is None
