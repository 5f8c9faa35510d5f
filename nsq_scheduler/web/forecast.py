"""How many timers are due in each of the next 24 hours.

Counting a million takes longer than a page may, so it goes on in the background while someone is
looking, and the answer is the last count.
"""

import asyncio
import time
from collections import Counter
from typing import NamedTuple

from ..store.store import Store
from ..store.timers.due_counts import Reached

HOUR_MS = 3_600_000
HOURS = 24
#: How long an answer waits for a count that is under way.
PATIENCE_SECONDS = 0.08
#: After a count it rests this many times as long as the count took, to spare the database.
REST_FACTOR = 30
#: A count that was due to be replaced this long ago is no longer shown.
FORGET_AFTER_SECONDS = 60


class Count(NamedTuple):
    start: int
    #: For the hour that is under way, with those overdue, and for each one after it.
    timers: list[int]
    #: On the monotonic clock.
    good_until: float


class Forecast:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: Count | None = None
        self._counting: asyncio.Task[Count] | None = None

    async def read(self, now: int) -> Count | None:
        """None while the first count is under way. Raises Unavailable."""
        if not self._counting and (not self._last or time.monotonic() > self._last.good_until):
            self._counting = asyncio.create_task(self._count(now))
            self._counting.add_done_callback(self._keep)
        if counting := self._counting:
            await asyncio.wait([counting], timeout=PATIENCE_SECONDS)
            if counting.done():
                return counting.result()
        if self._last and time.monotonic() < self._last.good_until + FORGET_AFTER_SECONDS:
            return self._last
        return None

    def _keep(self, counting: asyncio.Task[Count]) -> None:
        self._counting = None
        if not counting.cancelled() and not counting.exception():
            self._last = counting.result()

    async def _count(self, now: int) -> Count:
        began, start = time.monotonic(), now - now % HOUR_MS
        timers, end = [0] * (HOURS + 1), now + HOURS * HOUR_MS
        reached: Reached | None = Reached()
        while reached:
            found, reached = await self._step(reached, end)
            for hour, count in found.items():
                timers[max(hour - start, 0) // HOUR_MS] += count
        ended = time.monotonic()
        return Count(start, timers, ended + REST_FACTOR * (ended - began))

    async def _step(self, reached: Reached, end: int) -> tuple[Counter[int], Reached | None]:
        return await self._store.transact(lambda s: s.counts.due.step(reached, end, HOUR_MS))
