"""A background job that sleeps until it is wanted."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from ..errors import Misconfigured
from .clock import NEAR_SECONDS, Clock
from .health import Liveness

T = TypeVar("T")

#: A wake-up time that has always come.
AT_ONCE = 1
#: Between tries while the store or the bus is away.
RETRY_EVERY_SECONDS = 0.25
#: The event loop's timers count in these. A shorter one would end at once, and so spin.
TICK_SECONDS = 0.001
#: How long a piece of work may keep the event loop.
TIME_SLICE_SECONDS = 0.003


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run them side by side. An error is raised only once all have ended, and cancels none."""
    tasks = list(map(asyncio.ensure_future, jobs))
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


class Alarm:
    """One exact wake-up, for the earliest time that anyone has asked for."""

    def __init__(self, clock: Clock, reach_ms: int | None = None) -> None:
        self._clock = clock
        #: Times further off than this are left for a later sweep to find.
        self._reach_ms = reach_ms
        self._at: int | None = None
        self._moved = asyncio.Event()
        #: Told each time that it is set for.
        self.on_set: Callable[[int], None] = lambda at: None

    def set(self, at: int | None = AT_ONCE) -> None:
        if at is None:
            return
        now = self._clock.now()
        if self._at is not None and self._at <= at:
            if self._at <= now:  # If the clock has stepped forward, `wait` is still asleep.
                self._moved.set()
        elif self._reach_ms is None or at <= now + self._reach_ms:
            self._at = at
            self.on_set(at)
            self._moved.set()

    async def wait(self, lead: int = 0) -> int:
        """Returns the time that was asked for, up to `lead` ms before it.

        If the clock is set back meanwhile, it waits no longer than it would have.
        """
        while self._at is None or (left := self._clock.seconds_until(self._at - lead)) > 0:
            self._moved.clear()
            if self._at is None:
                await self._moved.wait()
            else:
                timer = asyncio.get_running_loop().call_later(
                    max(left, TICK_SECONDS), self._moved.set
                )
                try:
                    await self._moved.wait()
                finally:
                    timer.cancel()
                if self._clock.seconds_until(self._at) > left + NEAR_SECONDS:
                    self._at = AT_ONCE
        at, self._at = self._at, None
        return at


class Wakeups:
    """The alarms by which one flow tells another that it has stored work for it."""

    def __init__(self, clock: Clock, reach_ms: int) -> None:
        self.timer_due = Alarm(clock, reach_ms)
        self.run_due = Alarm(clock, reach_ms)
        self.outbox_filled = Alarm(clock)
        self.tag_commanded = Alarm(clock)


class TimeSlice:
    """Shares the event loop by time, because one command can cost a thousand times another."""

    def __init__(self) -> None:
        self._began_at = time.monotonic()
        #: The length of the slices so far.
        self.used_seconds = 0.0

    def is_over(self) -> bool:
        return time.monotonic() - self._began_at > TIME_SLICE_SECONDS

    async def pass_on(self) -> None:
        self.used_seconds += time.monotonic() - self._began_at
        await asyncio.sleep(0)
        self._began_at = time.monotonic()


class Loop(ABC):
    def __init__(self, alarm: Alarm) -> None:
        self.alarm = alarm
        self.stopping = False
        self.liveness = Liveness(type(self).__name__)
        self.task: asyncio.Task[None] | None = None

    @abstractmethod
    async def step(self, wanted_at: int) -> int | None:
        """Do one batch of the job. Returns when to go on, or None to wait for the alarm."""

    def lead(self) -> int:
        """How many ms before the wanted time to step."""
        return 0

    def start(self) -> None:
        self.task = asyncio.create_task(self._run(), name=type(self).__name__)

    async def stop(self) -> None:
        """Finish the batch under way."""
        self.stopping = True
        self.alarm.set()
        if self.task:
            await asyncio.wait([self.task])

    async def _run(self) -> None:
        while True:
            wanted_at = await self.alarm.wait(self.lead())
            if self.stopping:
                return
            try:
                self.alarm.set(await self.step(wanted_at))
                self.liveness.moved()
            except Misconfigured:
                raise
            except Exception as error:
                self.liveness.failed(error)
                await asyncio.sleep(RETRY_EVERY_SECONDS)
                self.alarm.set()
