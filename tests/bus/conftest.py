import asyncio

import pytest
import uvloop
from structlog.testing import capture_logs

from nsq_scheduler.bus.cluster import Cluster
from nsq_scheduler.bus.config import BusConfig
from nsq_scheduler.bus.publisher import Publisher
from nsq_scheduler.bus.subscriber import Subscriber
from tests.support.servers import Nsqd


def pytest_asyncio_loop_factories(config, item):
    """The daemon runs on uvloop and the client on whatever its user has."""
    loops = {"uvloop": uvloop.new_event_loop}
    if "any_loop" in item.fixturenames:
        loops["asyncio"] = asyncio.new_event_loop
    return loops


@pytest.fixture
def any_loop():
    """Runs the test on plain asyncio too."""


class Bus:
    """Makes started publishers and subscribers, and closes them after the test."""

    def __init__(self):
        self.parts = []
        self.subscribers = []

    def cluster(self, *ports, host="127.0.0.1", **options):
        return self._started(Cluster(BusConfig(tuple((host, port) for port in ports), **options)))

    def publisher(self, cluster):
        return self._started(Publisher(cluster))

    async def ready_publisher(self, *ports, **options):
        publisher = self.publisher(self.cluster(*ports, **options))
        async with asyncio.timeout(10):
            while not all(publisher.connections().values()):
                await asyncio.sleep(0.005)
        return publisher

    def subscriber(self, cluster, topic, **options):
        """A resumed subscriber on channel "c", and the list that its messages are added to."""
        received = []
        subscriber = Subscriber(cluster, topic, "c", received.extend, **options)
        self.subscribers.append(subscriber)
        subscriber.start()
        subscriber.resume()
        return subscriber, received

    def _started(self, part):
        self.parts.append(part)
        part.start()
        return part


@pytest.fixture
async def bus(caplog):
    bus = Bus()
    yield bus
    await asyncio.gather(*(subscriber.close() for subscriber in bus.subscribers))
    for part in bus.parts:
        part.close()
    await asyncio.sleep(0)
    libraries = ("asyncio", "tornado", "nsq.")
    noise = [r for r in caplog.get_records("call") if r.name.startswith(libraries)]
    assert [r.getMessage() for r in noise if r.levelname in ("WARNING", "ERROR")] == []


@pytest.fixture
def launch(tmp_path):
    """Starts a server for this test alone."""
    servers = []

    def launch(*flags, kind=Nsqd):
        servers.append(kind(tmp_path, *flags).start())
        return servers[-1]

    yield launch
    for server in servers:
        server.kill()


@pytest.fixture
def logs():
    with capture_logs() as lines:
        yield lines
