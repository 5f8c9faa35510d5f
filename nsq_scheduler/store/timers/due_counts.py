"""Counts timers by when they are next due. No statement here grows with the store."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import func, select

from ..statements import Query, slot, through
from ..tables import Tables
from ..transaction import Transaction
from .rows import Lane

#: The most index entries that one statement reads.
STEP_ROWS = 10_000


class Reached(NamedTuple):
    """All that are due before `at` have been counted, and those due then up to `serial`."""

    at: int = 0
    serial: int = -1


class DueCounts:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def step(
        self, reached: Reached, end: int, slice_ms: int
    ) -> tuple[Counter[int], Reached | None]:
        """Count some more, by the start of their slice. None once all before `end` are counted."""
        at, serial = reached
        # Any number may share one time, so those are counted apart.
        [(count, last)] = await self._tx.rows(_at_one_time, at=at, serial=serial, most=STEP_ROWS)
        counts = Counter({at - at % slice_ms: count})
        if count == STEP_ROWS:
            return counts, Reached(at, last)
        further = await self._tx.rows(_further, at=at, end=end, most=STEP_ROWS)
        stop = further[0][0] if further else end
        counts.update(dict(await self._tx.rows(_by_slice, at=at, end=stop, slice=slice_ms)))
        return counts, Reached(stop) if further else None


def _due(tables: Tables, query: Query) -> Query:
    return through(query.where(tables.timers.c.lane == int(Lane.DUE)), tables.timers, "turn")


def _at_one_time(tables: Tables) -> Query:
    c = tables.timers.c
    query = _due(tables, select(c.serial).where(c.at == slot("at"), c.serial > slot("serial")))
    some = query.order_by(c.serial).limit(slot("most")).subquery()
    return select(func.count(), func.max(some.c.serial))


def _further(tables: Tables) -> Query:
    at = tables.timers.c.at
    query = _due(tables, select(at).where(at > slot("at"), at < slot("end")))
    return query.order_by(at).limit(1).offset(slot("most"))


def _by_slice(tables: Tables) -> Query:
    at = tables.timers.c.at
    start = (at - at % slot("slice")).label("start")
    query = select(start, func.count()).where(at > slot("at"), at < slot("end"))
    return _due(tables, query).group_by(start)
