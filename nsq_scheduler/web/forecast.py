"""How many fires each of the next 24 hours will have.

Counting a million takes longer than a page may, so it goes on in the background while someone is
looking, and the answer is the last count. The database counts each timer's next fire. Later ones
need the timer's schedule, so in a large store they are estimated from a sample.
"""

import asyncio
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

from ..engine.loop import TimeSlice
from ..model.timers.upcoming import later_fires
from ..queries.timers import read_timers
from ..store.session import Session
from ..store.store import Store
from ..store.timers import Cursor
from ..store.timers.due_counts import BEGINNING

HOUR_MS = 3_600_000
HOURS = 24
#: Windows are read whole until this many timers have been passed, or this many of them were full.
#: They come soonest first, so that takes in the timers that repeat most often.
EXACT_TIMERS, EXACT_FULL_TIMERS = 50_000, 10_000
#: After that, this many of each window stand for all of it. One transaction reads no more.
SAMPLE_TIMERS = 25
#: How long an answer waits for a count that is under way.
PATIENCE_SECONDS = 0.08
#: After a count it rests this many times as long as the count took, to spare the database.
REST_FACTOR = 30
#: A count that was due to be replaced this long ago is no longer shown.
FORGET_AFTER_SECONDS = 60


class Count(NamedTuple):
    start: int
    #: For the hour that is under way, with those overdue, and for each one after it.
    fires: list[int]
    estimated: bool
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
        fires, end = [0.0] * (HOURS + 1), start + (HOURS + 1) * HOUR_MS
        # A timer that fires meanwhile moves on in the index, and is met again.
        seen: set[str] = set()
        passed, estimated = 0, False
        reached: Cursor | None = BEGINNING
        while reached:
            is_exact = passed < EXACT_TIMERS and len(seen) < EXACT_FULL_TIMERS
            look = partial(_look, reached, end, is_exact)
            next_fires, ids, reached = await self._store.transact(look)
            passed += next_fires.total()
            weight = 1 if is_exact or not ids else next_fires.total() / len(ids)
            estimated |= weight > 1
            later = await self._later_fires([name for name in ids if name not in seen], now, end)
            seen.update(ids)
            for hour in next_fires.keys() | later.keys():
                fires[max(hour - start, 0) // HOUR_MS] += next_fires[hour] + later[hour] * weight
        ended = time.monotonic()
        good_until = ended + REST_FACTOR * (ended - began)
        return Count(start, list(map(round, fires)), estimated, good_until)

    async def _later_fires(self, ids: list[str], now: int, end: int) -> Counter[int]:
        by_hour: Counter[int] = Counter()
        while ids:
            timers = await self._store.transact(partial(read_timers, ids[:SAMPLE_TIMERS]))
            time_slice = TimeSlice()
            for timer in timers.values():
                for hour, count in later_fires(timer, now, end, HOUR_MS):
                    by_hour[hour] += count
                if time_slice.is_over():
                    await time_slice.pass_on()
            ids = [name for name in ids[:SAMPLE_TIMERS] if name not in timers] + ids[SAMPLE_TIMERS:]
        return by_hour


async def _look(
    after: Cursor, end: int, is_exact: bool, session: Session
) -> tuple[Counter[int], list[str], Cursor | None]:
    """A window's next fires by hour, and the ids of all its full timers or else of a sample."""
    due = session.counts.due
    window = await due.window(after, end)
    next_fires = await due.count(window, HOUR_MS)
    found = await due.first(window, next_fires.total() if is_exact else SAMPLE_TIMERS, is_exact)
    return next_fires, [place.key.decode() for place in found], window.reached
