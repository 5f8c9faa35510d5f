"""The timers that every system is given, and the checks that every figure must pass."""

import secrets
import statistics
import time
from typing import NamedTuple

MS = 1_000_000
DAY_MS = 86_400_000


class Timer(NamedTuple):
    id: str
    due_ms: int

    def payload(self, size=200):
        """A JSON object of `size` bytes that names the timer. None: mixed sizes, and not ASCII."""
        if size is None:
            words = "Grüße aus Köln, 東京 " * (2, 3, 5, 8, 12, 40)[int(self.id[-2:], 16) % 6]
            return f'{{"id":"{self.id}","text":"{words}"}}'
        return f'{{"id":"{self.id}","padding":"'.ljust(size - 2, "x") + '"}'


class Fire(NamedTuple):
    id: str
    due_ns: int
    received_ns: int


class WrongResult(Exception):
    """The system did not do the work, so it gets no figure."""


class Overrun(Exception):
    """The timers fell due before all were stored, so the run must be repeated with more time."""


def check(condition, problem):
    if not condition:
        raise WrongResult(problem)


def now_ms():
    return time.time_ns() // MS


def make_timers(count, first_due_ms, per_second=None):
    """Timers with random ids, due all at once or at a steady rate."""
    step = 1000 / per_second if per_second else 0
    return [
        Timer(secrets.token_hex(16), first_due_ms + int(number * step)) for number in range(count)
    ]


def distant_timers(count):
    return make_timers(count, now_ms() + DAY_MS, per_second=1000)


def collect(system, timers):
    """Wait for the timers' fires. Each must come once, and none early."""
    time.sleep(max(0, max(timer.due_ms for timer in timers) - now_ms()) / 1000)
    fires = system.fires(timers)
    check(
        sorted(fire.id for fire in fires) == sorted(timer.id for timer in timers),
        f"the {len(fires)} fires are not one for each of the {len(timers)} timers",
    )
    check(all(fire.received_ns >= fire.due_ns for fire in fires), "a timer fired early")
    return fires


def store(system, count, per_second=None, burst=False):
    """Store timers that fall due soon afterwards, and get ready to hear them.

    Returns them, and the seconds that storing took.
    """
    due_second = int(time.time() + system.seconds_to_store(count)) + 1
    timers = make_timers(count, due_second * 1000, per_second)
    seconds = system.start(timers)
    system.listen(burst=burst or not per_second)
    if time.time() > due_second - 0.2:
        raise Overrun
    return timers, seconds


def fire_rate(fires):
    """Per second, from the due time to the last arrival."""
    elapsed_ns = max(fire.received_ns for fire in fires) - min(fire.due_ns for fire in fires)
    return len(fires) * 1e9 / elapsed_ns


def lateness_figures(fires):
    late = [(fire.received_ns - fire.due_ns) / MS for fire in fires]
    percentiles = statistics.quantiles(late, n=100, method="inclusive")
    return {"p50 late ms": percentiles[49], "p99 late ms": percentiles[98]}
