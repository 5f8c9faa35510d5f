"""The daemon's clock is wrong, or steps. Only that process sees the false time."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.support.service import now_ms
from tests.support.waiting import until

from .tools import PATIENCE, store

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
    assert daemon.log.count("this host's clock differs from the database's") == 1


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


def test_with_sqlite_the_hosts_clock_rules_and_a_step_back_repeats_nothing(sqlite_service, clock):
    service = sqlite_service
    clock.set(0)
    service.daemon(PYTHONPATH=clock.directory, POLL_EVERY=100)
    store(service, [service.start("hourly", {"every": "1h"})])
    clock.set(HOUR)
    service.fires(1, PATIENCE)
    clock.set(0)
    store(service, [service.start("after the step", {"after": "3s"})])
    service.fires(2, PATIENCE)
    assert [fire["id"] for fire in service.fired_by(now_ms())] == ["hourly", "after the step"]
