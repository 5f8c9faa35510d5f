"""Exact counts of timers by state, at any size.

A transaction that changes them adds a row with the differences, and so waits for no other. The
counts are the sums of all rows, and `fold` keeps the rows few.
"""

from collections.abc import Mapping

from sqlalchemy import func, select

from ...model.timers.timer import State
from ..statements import Query, through
from ..tables import Tables
from ..transaction import Transaction
from .due_counts import DueCounts
from .rows import LANES

FOLD_ROWS = 400

_STATES = tuple(LANES)
_COLUMN: dict[int, int] = {
    lane: column for column, lanes in enumerate(LANES.values()) for lane in lanes
}


class Counts:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.due = DueCounts(tx)

    async def read(self) -> dict[State, int]:
        [sums] = await self._tx.rows(_sums)
        return {state: int(total or 0) for state, total in zip(_STATES, sums, strict=True)}

    async def move(self, by_lane: Mapping[int, int]) -> None:
        """Record how many timers each lane has gained, or lost."""
        changes = [0] * len(_STATES)
        for lane, change in by_lane.items():
            if lane in _COLUMN:
                changes[_COLUMN[lane]] += change
        if any(changes):
            await self._add(changes)

    async def fold(self) -> bool:
        """Replace some rows with their sum. Returns whether there may be more to fold."""
        rows = await self._tx.rows(_some)
        if len(rows) > 1:
            ids, *columns = zip(*rows, strict=True)
            await self._tx.delete(self._tx.tables.counts, list(zip(ids)))
            await self._add(list(map(sum, columns)))
        return len(rows) == FOLD_ROWS

    async def _add(self, changes: list[int]) -> None:
        await self._tx.insert(self._tx.tables.counts, [tuple(changes)], columns=_STATES)


def _sums(tables: Tables) -> Query:
    return select(*(func.sum(tables.counts.c[state]) for state in _STATES))


def _some(tables: Tables) -> Query:
    c = tables.counts.c
    query = through(select(c.id, *(c[state] for state in _STATES)), tables.counts)
    return query.order_by(c.id).limit(FOLD_ROWS).with_for_update(skip_locked=True)
