"""The host's clock, the database's or nsqd's is wrong, or steps."""

import json
import os
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.support.proxy import Proxy
from tests.support.servers import StandInNsqd
from tests.support.service import Service, now_ms
from tests.support.waiting import until

from .tools import PATIENCE, store, store_url, through

HOUR = 3_600_000

FALSE_CLOCK = """
import pathlib, time

offset, true_ns = pathlib.Path(__file__).with_name("offset"), time.time_ns
time.time_ns = lambda: true_ns() + int(offset.read_text()) * 1_000_000
time.time = lambda: time.time_ns() / 1e9
"""


@pytest.fixture
def clock(tmp_path):
    class FalseClock:
        directory = tmp_path / "clock"

        def set(self, offset):
            (self.directory / "next").write_text(str(offset))
            (self.directory / "next").replace(self.directory / "offset")

    FalseClock.directory.mkdir()
    (FalseClock.directory / "sitecustomize.py").write_text(FALSE_CLOCK)
    return FalseClock()


@pytest.fixture
def false_nsqd(tmp_path, clock):
    """Starts an nsqd that goes by the false clock. Only the stand-in can be given one."""
    with ExitStack() as running:

        def start(offset):
            clock.set(offset)
            nsqd = StandInNsqd(tmp_path)
            nsqd.environment = os.environ | {"PYTHONPATH": str(clock.directory)}
            return running.enter_context(nsqd)

        yield start


def wrong_clock(daemon):
    """The name and the skew of the one clock that the log calls wrong."""
    [line] = until(lambda: [x for x in daemon.log.splitlines() if "clock is wrong" in x], PATIENCE)
    entry = json.loads(line)
    return entry["clock"], entry["ahead_ms"]


def due_ms(fire):
    return round(datetime.fromisoformat(fire["due_at"]).timestamp() * 1000)


def assert_none_early(service):
    for message in service.fired.messages:
        assert message.timestamp_ns // 1_000_000 >= due_ms(message.json()["m"])


def test_a_node_that_is_ahead_fires_nothing_early_and_says_so(mysql_service, clock):
    service = mysql_service
    clock.set(HOUR)
    service.send(service.start("later", {"after": "30m"}), service.start("soon", {"after": "2s"}))
    daemon = service.daemon(PYTHONPATH=clock.directory, SQL_MAX_CONNECTIONS=3)

    def chatter_until_it_fires():
        service.send({"type": "cancel", "id": "other"})
        return service.fires()

    until(chatter_until_it_fires, PATIENCE)
    assert [fire["id"] for fire in service.fired_by(now_ms())] == ["soon"]
    assert_none_early(service)
    assert wrong_clock(daemon) == ("host", pytest.approx(HOUR, abs=1100))


def test_steps_neither_stall_nor_repeat_a_timer(mysql_service, clock):
    service = mysql_service
    clock.set(0)
    service.daemon(PYTHONPATH=clock.directory, POLL_EVERY=100, SCHEDULER_LOOK_AHEAD=0)
    # Beyond the reach of an exact wake-up, so that the sweep must go on too.
    store(service, [service.start("tick", {"every": 300, "misfire": "all"})])
    for offset in (HOUR, -HOUR, 0):
        clock.set(offset)
        service.fires(len(service.fired.messages) + 3, PATIENCE)
    assert {later - due for due, later in pairwise(map(due_ms, service.fires()))} == {300}
    assert_none_early(service)


def test_with_sqlite_a_step_of_the_host_alone_is_not_followed(sqlite_service, clock):
    service = sqlite_service
    clock.set(0)
    daemon = service.daemon(PYTHONPATH=clock.directory, POLL_EVERY=100)
    store(service, [service.start("hourly", {"every": "1h"})])
    clock.set(HOUR)
    assert wrong_clock(daemon) == ("host", pytest.approx(HOUR, abs=1100))
    assert service.fired_by(now_ms()) == []


def test_a_step_that_the_host_and_nsqd_both_make_is_followed(tmp_path, false_nsqd, clock, topic):
    with Service(tmp_path, false_nsqd(0), f"sqlite:///{tmp_path}/timers.db", topic) as service:
        service.daemon(PYTHONPATH=clock.directory, POLL_EVERY=100)
        store(service, [service.start("hourly", {"every": "1h"})])
        clock.set(HOUR)
        assert [fire["id"] for fire in service.fires(1, PATIENCE)] == ["hourly"]


class CalendarSwap(Proxy):
    """While `ahead`, the database counts its time from a month before the epoch."""

    ahead = False

    def _pump(self, source, sink):
        def recv(size):
            data = source.recv(size)
            return data.replace(b"1970-01-01", b"1969-12-02") if self.ahead else data

        super()._pump(SimpleNamespace(recv=recv), sink)


def test_a_database_that_jumps_ahead_and_back_is_not_followed(mysql_service, mariadb):
    service = mysql_service
    proxy = service.keep(CalendarSwap(mariadb.port))
    daemon = service.daemon(SQL_URL=through(proxy, store_url(service)), POLL_EVERY=100)
    store(service, [service.start("next week", {"after": "7d"})])
    store(service, [service.start("tick", {"every": 300, "misfire": "all"})])
    proxy.ahead = True
    assert wrong_clock(daemon) == ("database", pytest.approx(30 * 24 * HOUR, abs=1100))
    assert 'clock_skew_seconds{clock="database"} 2.59' in str(daemon.request("GET", "/metrics"))
    service.fires(len(service.fired.messages) + 2, PATIENCE)
    proxy.ahead = False
    until(lambda: "a clock is no longer wrong" in daemon.log, PATIENCE)
    service.fires(len(service.fired.messages) + 2, PATIENCE)
    assert {fire["id"] for fire in service.fires()} == {"tick"}
    assert_none_early(service)


@pytest.mark.parametrize("offset", [-20_000, HOUR])
def test_a_wrong_nsqd_has_its_timestamps_put_right(tmp_path, false_nsqd, mysql_url, topic, offset):
    nsqd = false_nsqd(offset)
    with Service(tmp_path, nsqd, mysql_url, topic) as service:
        daemon = service.daemon()
        sent_at = now_ms()
        [reply] = service.ask(service.start("order", {"after": "15s"}))
        next_at = datetime.fromisoformat(reply["timer"]["next_at"]).timestamp() * 1000
        assert sent_at + 15_000 <= next_at <= now_ms() + 15_000 + 2000
        assert wrong_clock(daemon) == (nsqd.tcp_address, pytest.approx(offset, abs=1100))

        # A cancel through that nsqd still outranks an earlier start over HTTP.
        command = service.start("paid", {"after": "1h"})
        assert daemon.request("POST", "/api/commands", command)[0] == 200
        assert service.statuses({"type": "cancel", "id": "paid"}) == ["applied"]
