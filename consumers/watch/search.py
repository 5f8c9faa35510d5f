"""Which rows to look at, given that the table tells nobody what changed.

Dates around the present are found through the column's index. Whatever else has changed is found
by a walk over the whole table, a part at each poll. The database leaves out of it the rows that
cannot be due, so the walk costs little where most dates are far ahead.
"""

from ...engine.clock import Clock
from ...engine.threads import off_loop
from ...store.watch.column import Cell, Rows, WatchedColumn
from .dates import Dates
from .ledger import Ledger

#: Rows in a page. Small enough that a page holds up the event loop for a few milliseconds.
PAGE = 500
#: Rows that a poll walks while the table may hold a change that has not been seen.
STRIDE = 10_000
#: How far a poll looks behind the last one, for a date that was committed after it came.
LOOK_BACK_MS = 10_000
#: With this many rows around the present, or this long since the last look, walk instead.
CROWD = 20_000
LONG_AGO_MS = 86_400_000


class Search:
    def __init__(self, clock: Clock, column: WatchedColumn, dates: Dates, ledger: Ledger) -> None:
        self._clock = clock
        self._column = column
        self._dates = dates
        self._ledger = ledger
        self._looked_at = clock.now()
        self._version: object = None
        self._row_reached: Cell | None = None
        self._mark_reached = b""
        # How often the walk has yet to reach the end of the table, at full speed and briskly.
        self._rushed_laps = 1
        self._brisk_laps = 0

    async def poll(self, ahead: int, until: int) -> None:
        """Look `ahead` ms forward, then walk on, stopping at `until` at the latest."""
        await self._look_around(ahead)
        version = await off_loop(self._column.version)
        if version != self._version:
            self._version = version
            self._brisk_laps = self._laps_to_see_all()
            await self._ledger.review_complaints()
            await self._look_at_likely_rows()
        while await self._walk_marks() and self._clock.now() < until:
            pass
        while True:
            changed = await self._walk_rows(ahead)
            # Where some rows have changed, more may follow.
            more = self._rushed_laps or (changed and self._row_reached is not None)
            if not more or self._clock.now() >= until:
                return

    async def walk_whole(self) -> None:
        self._row_reached, self._mark_reached = None, b""
        while True:
            await self._walk_marks()
            if not self._mark_reached:
                break
        self._rushed_laps = 1
        while self._rushed_laps:
            await self._walk_rows(0)

    async def _look_around(self, ahead: int) -> None:
        now = self._clock.now()
        since = min(self._looked_at, now) - LOOK_BACK_MS
        spans = self._dates.spans(max(since, now - LONG_AGO_MS), now + min(ahead, LONG_AGO_MS))
        rows = await off_loop(self._column.within, spans, CROWD)
        await self._review(rows)
        if len(rows) == CROWD or since < now - LONG_AGO_MS:
            self._rushed_laps = self._laps_to_see_all()
        self._looked_at = now

    async def _look_at_likely_rows(self) -> None:
        """New rows tend to have the highest keys, and dates that were missed to be recent."""
        await self._review(await off_loop(self._column.highest_keys, PAGE))
        for bound in self._dates.ends_of_past(self._clock.now()):
            await self._review(await off_loop(self._column.latest_before, bound, PAGE))

    async def _review(self, rows: Rows) -> int:
        pages = (rows[start : start + PAGE] for start in range(0, len(rows), PAGE))
        return sum([await self._ledger.review(page) for page in pages])

    async def _walk_rows(self, ahead: int) -> int:
        count = STRIDE if self._rushed_laps or self._brisk_laps else PAGE
        beside = self._dates.out_of_reach(self._clock.now() + ahead)
        rows, reached = await off_loop(self._column.walk, self._row_reached, count, beside)
        changed = await self._review(rows)
        self._row_reached = reached
        if reached is None:
            self._rushed_laps = max(self._rushed_laps - 1, 0)
            self._brisk_laps = max(self._brisk_laps - 1, 0)
        return changed

    async def _walk_marks(self) -> int:
        """Only this walk notices a row that is deleted, or whose date is cleared or put off."""
        self._mark_reached, changed = await self._ledger.review_marks(self._mark_reached, PAGE)
        return changed

    def _laps_to_see_all(self) -> int:
        return 1 if self._row_reached is None else 2
