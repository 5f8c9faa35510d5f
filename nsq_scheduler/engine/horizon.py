"""Holds a timer back until the commands sent in time for it have been applied, on any node.

A message is finished only after its commit, so nsqd's statistics say how far that has come.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import structlog

from ..bus.monitor import Monitor
from ..model.ordering.stamp import IN_TIME_MS
from ..schedules import format_time
from .clock import Clock
from .loop import AT_ONCE

log = structlog.get_logger()

#: nsqd is asked this long before a due time, so one proof serves the timers of as long after it.
ASK_AHEAD_MS = IN_TIME_MS // 2
#: Timers count as held back once they have waited this long.
HELD_AFTER_MS = 1000
#: If nobody has asked for this long, as in a freeze, that time does not count as waiting.
WAIT_LAPSES_MS = 10_000
#: Callers ask a few ms ahead. A step back of more than this is the clock's.
SET_BACK_MS = 1000


class HeldBack(NamedTuple):
    since: int
    cause: str
    #: Whether timers have fired nonetheless, at CATCH_UP_LIMIT.
    past_limit: bool


class _Wait:
    """One wait for commands, and how much of it counts towards CATCH_UP_LIMIT.

    An outage does not count, but the time before it still does.
    """

    def __init__(self, now: int, limit_ms: int) -> None:
        self.since = self.asked_at = now
        self.is_interrupted = self.is_past_limit = False
        #: Timers due by this time have waited for the whole limit.
        self.waited_enough = AT_ONCE
        self._limit_ms = limit_ms
        #: The periods that count, as [from, to], of the last `limit_ms`; and their total length.
        self._periods = deque([[now, now]])
        self._counted_ms = 0

    def go_on(self, now: int) -> None:
        periods, now = self._periods, max(now, self.asked_at)
        if self.is_interrupted or now - self.asked_at >= WAIT_LAPSES_MS:
            periods.append([now, now])
        self._counted_ms += now - periods[-1][1]
        periods[-1][1] = self.asked_at = now
        self.is_interrupted = False
        if (excess := self._counted_ms - self._limit_ms) >= 0:
            while excess > (length := periods[0][1] - periods[0][0]):
                excess -= length
                periods.popleft()
            self.waited_enough = periods[0][0] = periods[0][0] + excess
            self._counted_ms = self._limit_ms


class Horizon:
    """`applied_here` gives the time before which this node holds no unapplied command.

    `outage` says why the store or the bus cannot be used. Nothing fires during one.
    """

    def __init__(
        self,
        clock: Clock,
        limit_ms: int,
        monitor: Monitor,
        applied_here: Callable[[int], int],
        outage: Callable[[], str | None],
    ) -> None:
        self._clock = clock
        self._limit_ms = limit_ms
        self._monitor = monitor
        self._applied_here = applied_here
        self._outage = outage
        #: Batches that have fired at the limit, without the proof.
        self.limit_passes = 0
        self._ask_timer: asyncio.TimerHandle | None = None
        self._wait = _Wait(0, limit_ms)
        #: The earliest due time that firing waits for, and when it last did.
        self._held = self._held_at = 0
        self._is_reported = False

    def until(self, now: int) -> int:
        """The latest due time that may fire."""
        if self._outage():
            self._wait.is_interrupted = True
            return AT_ONCE
        proven, wait = self._proven(now), self._wait
        if proven < wait.waited_enough and wait.asked_at <= now + SET_BACK_MS:
            return min(wait.waited_enough, now)
        return proven

    def ask(self, now: int) -> None:
        """Something waits for the horizon: have nsqd asked until it has reached the present."""
        if not self._is_waiting(now):
            self._wait = _Wait(now, self._limit_ms)
        if self._outage():
            self._wait.is_interrupted = True
        else:
            self._wait.go_on(now)
        self._monitor.want(time.monotonic() - ASK_AHEAD_MS / 1000)

    def expect(self, due: int) -> None:
        """Have the proof ready by the time that the next timer is due."""
        if self._ask_timer:
            self._ask_timer.cancel()
            self._ask_timer = None
        left = self._clock.seconds_until(due - ASK_AHEAD_MS)
        moment = time.monotonic() + left
        if left > 0:
            loop = asyncio.get_running_loop()
            self._ask_timer = loop.call_later(left, self._monitor.want, moment)
        elif moment > self._monitor.finished_before:
            self._monitor.want(moment)

    def holds_back(self, due: int, now: int) -> bool:
        """For the earliest timer. If it must wait, ask for the proof and report a long wait."""
        if must_wait := due > self.until(now):
            self.ask(now)
            self._held, self._held_at = due, now
        held = self.held_back
        if held and not self._is_reported:
            log.warning("timers are held back", since=format_time(held.since), cause=held.cause)
        elif self._is_reported and not held:
            log.info("timers are no longer held back")
        self._is_reported = bool(held)
        return must_wait

    def look_again_ms(self, due: int) -> int:
        """For something that must wait: soon at first, as a proof takes only a few ms."""
        waited_ms = self._clock.now() - max(due, self._wait.since)
        return min(max(waited_ms // 8, 1), 50)

    def note_firing(self, due: int, now: int) -> None:
        """Report a timer that fires only because it has waited for CATCH_UP_LIMIT."""
        wait = self._wait
        if due <= wait.waited_enough and due > self._proven(now):
            self.limit_passes += 1
            if not wait.is_past_limit:
                text = "CATCH_UP_LIMIT has passed, so timers fire ahead of waiting commands"
                log.error(text, since=format_time(wait.since), cause=self._cause(now))
            wait.is_past_limit = True

    @property
    def held_back(self) -> HeldBack | None:
        now, since = self._clock.now(), max(self._held, self._wait.since)
        is_long = now - self._held_at < HELD_AFTER_MS <= now - since
        if is_long and (self._outage() or self._is_waiting(now)):
            return HeldBack(since, self._cause(now), self._wait.is_past_limit)
        return None

    def lag(self) -> int | None:
        """For how many ms commands are known to have waited."""
        now, lag = self._clock.now(), round(self._monitor.lag * 1000)
        return None if self._outage() else max(lag, now - self._applied_here(now))

    async def applied(self) -> int:
        """A time, recent if it can be, before which all commands are applied. Knows no limit."""
        began = time.monotonic()
        self._monitor.want(began - 1)
        while self._monitor.finished_before < began - 1 and time.monotonic() < began + 0.25:
            await asyncio.sleep(0.005)
        return max(self._proven(self._clock.now()) - IN_TIME_MS, 0)

    def _proven(self, now: int) -> int:
        """Every command that was in time for a timer due by then is applied."""
        age_ms = max(time.monotonic() - self._monitor.finished_before, 0) * 1000
        on_the_bus = int(max(self._clock.now() - age_ms + IN_TIME_MS, 0))
        return min(on_the_bus, self._applied_here(now))

    def _is_waiting(self, now: int) -> bool:
        return self._proven(now) < self._wait.asked_at <= now + SET_BACK_MS

    def _cause(self, now: int) -> str:
        if self._applied_here(now) <= self._proven(now):
            return self._outage() or "this node is waiting for the database to store commands"
        return self._outage() or self._monitor.obstacle
