"""What the tests of faults share."""

import threading
from collections import Counter
from urllib.parse import urlsplit

from tests.support.proxy import Proxy
from tests.support.service import now_ms
from tests.support.waiting import until

#: Seconds. A bound on hanging, not a promise: the fault suite measures those.
PATIENCE = 60


class Tripwire(Proxy):
    """A proxy that calls `action` just before it forwards certain bytes, the first time."""

    def __init__(self, target_port):
        self.tripped = threading.Event()
        self._trap = None
        super().__init__(target_port)

    def on(self, data, action):
        self.tripped.clear()
        self._trap = data, action

    def _pump(self, source, sink):
        super()._pump(_Watched(source, self._inspect), sink)

    def _inspect(self, data):
        trap = self._trap
        if trap and trap[0] in data:
            self._trap = None
            self.tripped.set()
            trap[1]()


class _Watched:
    def __init__(self, connection, inspect):
        self._connection, self._inspect = connection, inspect

    def recv(self, size):
        data = self._connection.recv(size)
        self._inspect(data)
        return data


def through(proxy, url):
    """The database URL, by way of the proxy."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@{proxy.address}").geturl()


def store_url(service):
    return service.settings["SQL_URL"]


def database_name(url):
    return urlsplit(url).path[1:]


def wait_unready(daemon):
    """Returns the answer of /ready once the daemon is alive, and says that it cannot work."""

    def unready():
        assert daemon.running, daemon.log
        try:
            status, answer = daemon.request("GET", "/ready")
        except OSError:
            return None
        return status == 503 and str(answer)

    answer = until(unready, PATIENCE)
    assert daemon.request("GET", "/ping")[0] == 200
    return answer


def refusal(daemon):
    """The one line with which a daemon gives up on its settings."""
    assert daemon.wait(PATIENCE) == 2, daemon.log
    [line] = [line for line in daemon.log.splitlines() if '"level": "info"' not in line]
    return line


def starts(service, count, schedule, prefix="t", **fields):
    return [service.start(f"{prefix}{n}", schedule, **fields) for n in range(count)]


def store(service, commands):
    assert set(service.statuses(*commands)) == {"applied"}


def wait_for_all(service, commands):
    """Returns all fires so far, once each of these timers has fired."""
    ids = {command["id"] for command in commands}
    service.fires(len(ids), PATIENCE)
    until(lambda: ids <= {fire["id"] for fire in service.fires()}, PATIENCE)
    return service.fired_by(now_ms(), PATIENCE)


def assert_each_fires_once(service, commands):
    fired = Counter(fire["id"] for fire in wait_for_all(service, commands))
    assert fired == Counter(command["id"] for command in commands)


def assert_works(service):
    assert service.statuses(service.start("proof", {"after": 0})) == ["applied"]
    until(lambda: any(fire["id"] == "proof" for fire in service.fires()), PATIENCE)
