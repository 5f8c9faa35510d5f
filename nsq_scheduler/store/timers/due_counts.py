"""Goes through the timers that are due, a window of the index at a time.

No statement here grows with the store.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

from sqlalchemy import func, select

from ..statements import Query, Statement, slot, through
from ..tables import Tables
from ..transaction import Transaction
from .rows import Cursor, Lane
from .search import Place, is_full

#: The most timers in a window.
WINDOW_TIMERS = 2500
#: Comes before every timer.
BEGINNING: Cursor = (0, -1)


class Window(NamedTuple):
    """Timers that share the time `at`, between two serials; or else those between two times."""

    at: int | None
    #: Neither is in the window.
    low: int
    high: int
    #: Where the next window begins, if there may be one.
    reached: Cursor | None


class DueCounts:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def window(self, after: Cursor, end: int) -> Window:
        """The next timers that are due before `end`."""
        at, serial = after
        # Any number may share one time, so those are taken apart from the rest.
        [(last,)] = await self._tx.rows(_at_one_time, at=at, serial=serial, most=WINDOW_TIMERS)
        if last is not None:
            return Window(at, serial, last + 1, (at, last))
        for (stop,) in await self._tx.rows(_further, at=at, end=end, most=WINDOW_TIMERS):
            return Window(None, at, stop, (stop, -1))
        return Window(None, at, end, None)

    async def count(self, window: Window, step_ms: int) -> Counter[int]:
        """Its timers, by the start of their step."""
        at, low, high, _ = window
        statement = _by_step(at is not None)
        rows = await self._tx.rows(statement, at=at or 0, low=low, high=high, step=step_ms)
        return Counter(dict(rows))

    async def first(self, window: Window, most: int, only_full: bool) -> list[Place]:
        """Its first timers. A plain one does not repeat, but telling it takes a read of its row."""
        at, low, high, _ = window
        statement = _first(at is not None, only_full)
        rows = await self._tx.rows(statement, at=at or 0, low=low, high=high, most=most)
        return list(map(Place._make, rows))


def _due(tables: Tables, query: Query) -> Query:
    return through(query.where(tables.timers.c.lane == int(Lane.DUE)), tables.timers, "turn")


def _at_one_time(tables: Tables) -> Query:
    c = tables.timers.c
    query = _due(tables, select(c.serial).where(c.at == slot("at"), c.serial > slot("serial")))
    return select(func.max(query.order_by(c.serial).limit(slot("most")).subquery().c.serial))


def _further(tables: Tables) -> Query:
    at = tables.timers.c.at
    query = _due(tables, select(at).where(at > slot("at"), at < slot("end")))
    return query.order_by(at).limit(1).offset(slot("most"))


def _in_window(tables: Tables, same_time: bool, query: Query) -> Query:
    c = tables.timers.c
    column = c.serial if same_time else c.at
    query = _due(tables, query.where(column > slot("low"), column < slot("high")))
    return query.where(c.at == slot("at")) if same_time else query


@cache
def _by_step(same_time: bool) -> Statement:
    def statement(tables: Tables) -> Query:
        at = tables.timers.c.at
        start = (at - at % slot("step")).label("start")
        return _in_window(tables, same_time, select(start, func.count())).group_by(start)

    return statement


@cache
def _first(same_time: bool, only_full: bool) -> Statement:
    def statement(tables: Tables) -> Query:
        c = tables.timers.c
        query = _in_window(tables, same_time, select(c.at, c.serial, c.id))
        if only_full:
            query = query.where(is_full(tables.timers))
        return query.order_by(c.at, c.serial).limit(slot("most"))

    return statement
