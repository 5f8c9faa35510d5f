import socket

import pytest

from nsq_scheduler import __version__
from tests.support.nsq import mpub
from tests.support.servers import Lookupd, Nsqadmin
from tests.support.waiting import until_async

pytestmark = pytest.mark.real_nsqd


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.cluster.POLL_EVERY_SECONDS", 0.2)


async def test_nsqd_come_and_go(bus, launch):
    lookupd = launch(kind=Lookupd)
    flag = f"--lookupd-tcp-address={lookupd.tcp_address}"
    cluster = bus.cluster(lookupd=(lookupd.http_address,))
    subscriber, received = bus.subscriber(cluster, "t")
    assert subscriber.problem == "no nsqd is known yet"

    first, second = launch(flag), launch(flag)
    await until_async(lambda: sum(subscriber.connections().values()) == 2)
    for nsqd in (first, second):
        assert nsqd.channel("t", "c")  # before the first message
        mpub(nsqd.tcp_address, "t", [nsqd.tcp_address.encode()])
    await until_async(lambda: len(received) == 2)
    assert {message.body.decode() for message in received} == set(subscriber.connections())

    first.kill()
    await until_async(lambda: subscriber.connections() == {second.tcp_address: True})


async def test_a_lookupd_outage_forgets_nobody(bus, launch, logs, any_loop):
    def lookupd_lines():
        return [line["event"] for line in logs if "lookupd" in line]

    lookupd = launch(kind=Lookupd)
    nsqd = launch(f"--lookupd-tcp-address={lookupd.tcp_address}")
    cluster = bus.cluster(lookupd=(f"http://{lookupd.http_address}/",))
    publisher = bus.publisher(cluster)
    await publisher.wait_ready()
    lookupd.kill()
    await until_async(lookupd_lines)
    lookupd.start()  # and knows no nsqd until that notices, 15 s later
    await until_async(lambda: not cluster.addresses)
    assert await publisher.publish({"t": [b"x"]}) == []
    assert publisher.connections() == {nsqd.tcp_address: True}
    assert lookupd_lines() == ["nsqlookupd unavailable", "nsqlookupd is back"]


async def test_a_wrong_lookupd_is_named(bus, nsqd):
    publisher = bus.publisher(bus.cluster(lookupd=(nsqd.http_address,)))
    await until_async(lambda: f"nsqlookupd {nsqd.http_address}: HTTP 404" in publisher.problem)


async def test_nsqadmin_shows_name_version_and_node(bus, launch):
    nsqd = launch()
    admin = launch(f"--nsqd-http-address={nsqd.http_address}", kind=Nsqadmin)
    subscriber, _ = bus.subscriber(bus.cluster(nsqd.tcp_port, node_name="node-7"), "t")
    await until_async(lambda: not subscriber.problem)
    clients = admin.request("GET", "/api/topics/t/c")["clients"]
    assert {(c["user_agent"].split()[0], c["client_id"], c["hostname"]) for c in clients} == {
        (f"nsq_scheduler/{__version__}", "node-7", socket.gethostname())
    }


async def test_ipv6(bus, launch, any_loop):
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
            port = probe.getsockname()[1]
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    launch(f"--tcp-address=[::1]:{port}")
    publisher = await bus.ready_publisher(port, host="::1")
    assert await publisher.publish({"t": [b"x"]}) == []
    assert publisher.connections() == {f"[::1]:{port}": True}
