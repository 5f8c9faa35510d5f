"""Chooses the rows that each poll reads, since a table does not report its changes.

Dates near the present are found through the column's index. Every other change is found by a scan
of the whole table in key order, one batch at each poll. The scan's query leaves out the rows that
cannot be due, so it costs little where most dates are far ahead.
"""

from ...engine.clock import Clock
from ...engine.threads import off_loop
from ...store.watch.column import Cell, Rows
from .reconciler import Reconciler

#: Small enough that a batch blocks the event loop for only a few milliseconds.
BATCH_ROWS = 500
#: The rows that a poll scans while the table may have a change that has not been seen.
LARGE_SCAN_ROWS = 10_000
#: How far a poll looks back before the last one, for a row that was committed after its date.
LOOK_BACK_MS = 10_000
#: With this many rows near the present, or this long since the last poll, scan instead.
MAX_NEAR_ROWS = 20_000
MAX_NEAR_MS = 86_400_000


def batches(rows: Rows) -> list[Rows]:
    return [rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS)]


class Poller:
    def __init__(self, clock: Clock, reconciler: Reconciler) -> None:
        self._clock = clock
        self._reconciler = reconciler
        self._column = reconciler.column
        self._dates = reconciler.dates
        self._polled_at = clock.now()
        self._change_hint: object = None
        self._row_cursor: Cell | None = None
        self._mark_cursor = b""
        #: Passes over the table that are still to be made without a pause between batches.
        self._urgent_passes = 1
        #: Passes that are still to be made with one large batch at each poll.
        self._large_passes = 0

    async def poll(self, ahead_ms: int, deadline: int) -> None:
        """Read the dates up to `ahead_ms` from now, then scan, until `deadline` at the latest."""
        await self._read_near_rows(ahead_ms)
        hint = await off_loop(self._column.change_hint)
        if hint != self._change_hint:
            self._change_hint = hint
            self._large_passes = self._passes_to_see_every_row()
            await self._reconciler.skipped.recheck()
            await self._read_likely_rows()
        while await self._scan_marks() and self._clock.now() < deadline:
            pass
        while True:
            changed = await self._scan_rows(ahead_ms)
            # Where some rows have changed, more may follow.
            more = self._urgent_passes or (changed and self._row_cursor is not None)
            if not more or self._clock.now() >= deadline:
                break
        await self._reconciler.skipped.count_more()

    async def scan_everything(self) -> None:
        self._row_cursor, self._mark_cursor = None, b""
        while True:
            await self._scan_marks()
            if not self._mark_cursor:
                break
        self._urgent_passes = 1
        while self._urgent_passes:
            await self._scan_rows(0)

    async def _read_near_rows(self, ahead_ms: int) -> None:
        now = self._clock.now()
        since = min(self._polled_at, now) - LOOK_BACK_MS
        spans = self._dates.spans(max(since, now - MAX_NEAR_MS), now + min(ahead_ms, MAX_NEAR_MS))
        rows = await off_loop(self._column.within, spans, MAX_NEAR_ROWS)
        await self._reconcile(rows)
        if len(rows) == MAX_NEAR_ROWS or since < now - MAX_NEAR_MS:
            self._urgent_passes = self._passes_to_see_every_row()
        self._polled_at = now

    async def _read_likely_rows(self) -> None:
        """New rows tend to have the highest keys, and dates that were missed to be recent."""
        await self._reconcile(await off_loop(self._column.highest_keys, BATCH_ROWS))
        for bound in self._dates.ends_of_past(self._clock.now()):
            await self._reconcile(await off_loop(self._column.latest_before, bound, BATCH_ROWS))

    async def _reconcile(self, rows: Rows) -> int:
        return sum([await self._reconciler.reconcile_rows(batch) for batch in batches(rows)])

    async def _scan_rows(self, ahead_ms: int) -> int:
        count = LARGE_SCAN_ROWS if self._urgent_passes or self._large_passes else BATCH_ROWS
        excluded = self._dates.not_due_by(self._clock.now() + ahead_ms)
        rows, cursor = await off_loop(self._column.scan, self._row_cursor, count, excluded)
        changed = await self._reconcile(rows)
        self._row_cursor = cursor
        if cursor is None:
            self._urgent_passes = max(self._urgent_passes - 1, 0)
            self._large_passes = max(self._large_passes - 1, 0)
        return changed

    async def _scan_marks(self) -> int:
        """Only this notices a fired row that is deleted, or whose date is cleared or postponed."""
        self._mark_cursor, changed = await self._reconciler.reconcile_marks(
            self._mark_cursor, BATCH_ROWS
        )
        return changed

    def _passes_to_see_every_row(self) -> int:
        """A pass that is under way has already gone by some rows."""
        return 1 if self._row_cursor is None else 2
