import pytest

from tests.support.servers import Nsqd
from tests.support.service import Service

from .tools import Tripwire


@pytest.fixture
def database_proxy(database_server):
    if database_server.host not in ("127.0.0.1", "localhost"):
        pytest.skip("the proxy reaches only a database on this machine")
    with Tripwire(database_server.port) as proxy:
        yield proxy


@pytest.fixture
def bus_proxy(nsqd):
    with Tripwire(nsqd.tcp_port) as proxy:
        yield proxy


@pytest.fixture
def own_nsqd_service(tmp_path, mysql_url, topic):
    """A service on an nsqd that the test may restart."""
    with Nsqd(tmp_path) as nsqd, Service(tmp_path, nsqd, mysql_url, topic) as service:
        yield service


@pytest.fixture
def sqlite_service(tmp_path, nsqd, topic):
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        yield service
