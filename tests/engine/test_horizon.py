"""What counts towards CATCH_UP_LIMIT, behind a backlog that never ends."""

import time
from types import SimpleNamespace

import pytest

from nsq_scheduler.engine.horizon import Horizon

START, LIMIT = 10**12, 60_000


class Backlog:
    def __init__(self):
        self.time, self.outage = START, None
        monitor = SimpleNamespace(finished_before=time.monotonic() - 10**8, want=lambda at: None)
        self.horizon = Horizon(self, LIMIT, monitor, lambda now: now, lambda: self.outage)
        self.horizon.ask(START)

    def now(self):
        return self.time

    def wait(self, ms, outage=None):
        """Returns the latest due time that may fire afterwards."""
        self.outage = outage
        for _ in range(ms // 100):
            self.time += 100
            self.horizon.ask(self.time)
        return self.horizon.until(self.time)


@pytest.fixture
def backlog():
    return Backlog()


def test_each_timer_waits_for_the_limit(backlog):
    assert backlog.wait(LIMIT - 100) < START
    assert backlog.wait(100) == START
    assert backlog.wait(5000) == START + 5000


def test_outages_pause_the_count_and_do_not_restart_it(backlog):
    for _ in range(5):
        assert backlog.wait(LIMIT // 6) < START
        assert backlog.wait(2000, outage="lost the connection") < START
    assert START <= backlog.wait(LIMIT // 6 + 1000) <= START + 1000


def test_timers_that_fall_due_in_a_long_outage_wait_from_its_end(backlog):
    backlog.wait(LIMIT - 1000)
    backlog.wait(10 * LIMIT, outage="no database")
    ended = backlog.time
    assert backlog.wait(LIMIT - 1000) < START + LIMIT
    assert ended <= backlog.wait(2000) <= ended + 1000


def test_a_freeze_does_not_count(backlog):
    backlog.wait(1000)
    backlog.time += 10 * LIMIT
    assert backlog.wait(1000) < START


def test_a_clock_that_is_set_back_lets_nothing_through(backlog):
    backlog.wait(2 * LIMIT)
    backlog.time = START
    assert backlog.horizon.until(START) < START
    assert backlog.wait(1000) < START
