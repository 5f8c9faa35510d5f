"""Finds, counts and groups runs, a window at a time, so that no statement grows with the store."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, func, or_, select

from ...model.runs.filter import Group, Place, RunFilter, Span
from ...model.runs.run import RunState
from ..statements import Query, Statement, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction

_TEXTS = ("timer", "tag", "prefix", "target", "error")


class Found(NamedTuple):
    place: Place
    timer_id: str
    #: Of its stored body.
    size: int


class RunSearch:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def find(
        self, wanted: RunFilter, span: Span, most: int, window: int, newest_first: bool
    ) -> tuple[list[Found], Span | None]:
        """Up to `most` matches among the next `window` runs, and what is left to look through."""
        part, rest = await self._split(wanted, span, window, newest_first)
        statement = _find(_given(wanted), newest_first)
        rows = await self._tx.rows(statement, **_slots(wanted, part), limit=most)
        found = [Found(Place(dated, id_), key.decode(), size) for dated, id_, key, size in rows]
        return found, span.beyond(found[-1].place, newest_first) if len(found) == most else rest

    async def count(self, wanted: RunFilter, span: Span, window: int) -> tuple[int, Span | None]:
        part, rest = await self._split(wanted, span, window, False)
        [(count,)] = await self._tx.rows(_count(_given(wanted)), **_slots(wanted, part))
        return count, rest

    async def group(
        self, wanted: RunFilter, span: Span, window: int
    ) -> tuple[list[tuple[int, Group]], Span | None]:
        """The groups in one window, each after the id of one of its runs."""
        part, rest = await self._split(wanted, span, window, False)
        rows = await self._tx.rows(_group(_given(wanted)), **_slots(wanted, part))
        return [(i, Group("", t.decode(), e.decode(), *sums)) for i, t, e, *sums in rows], rest

    async def counts(self, limit: int) -> dict[RunState, int]:
        """By state, each up to `limit`."""
        [row] = await self._tx.rows(_counts, limit=limit)
        return dict(zip(RunState, row, strict=True))

    async def _split(
        self, wanted: RunFilter, span: Span, window: int, newest_first: bool
    ) -> tuple[Span, Span | None]:
        """The first part of a span, with up to `window` runs of each state, and the rest."""
        edges: list[Place] = []
        for state in () if wanted.timer else wanted.states:
            values = _bounds(span) | {"state": state, "skip": window - 1}
            edges += map(Place._make, await self._tx.rows(_edge(newest_first), **values))
        if not edges:
            return span, None
        edge = max(edges) if newest_first else min(edges)
        part = Span(edge, span.high) if newest_first else Span(span.low, edge)
        return part, span.beyond(edge, newest_first)


def _given(wanted: RunFilter) -> tuple[str, ...]:
    return tuple(name for name in _TEXTS if getattr(wanted, name))


def _bounds(span: Span) -> dict[str, Any]:
    return dict(zip(("low", "low_id", "high", "high_id"), (*span.low, *span.high), strict=True))


def _slots(wanted: RunFilter, span: Span) -> dict[str, Any]:
    texts = {name: getattr(wanted, name).encode() for name in _TEXTS}
    # UTF-8 has no byte FF, so every id with the prefix sorts below this.
    return _bounds(span) | texts | {"states": wanted.states, "past": texts["prefix"] + b"\xff"}


def _in_span(t: Tables) -> ColumnElement[bool]:
    c = t.runs.c
    return and_(
        c.dated.between(slot("low"), slot("high")),
        or_(c.dated > slot("low"), and_(c.dated == slot("low"), c.id >= slot("low_id"))),
        or_(c.dated < slot("high"), and_(c.dated == slot("high"), c.id <= slot("high_id"))),
    )


def _matching(query: Query, t: Tables, given: tuple[str, ...]) -> Query:
    c, tags = t.runs.c, t.tags.c
    tests = {
        "timer": c.timer_id == slot("timer"),
        # Not EXISTS, which a server may turn into a join that begins with the whole tag.
        "tag": select(func.count())
        .where(tags.tag == slot("tag"), tags.id == c.timer_id)
        .scalar_subquery()
        > 0,
        "prefix": and_(c.timer_id >= slot("prefix"), c.timer_id < slot("past")),
        "target": c.target == slot("target"),
        "error": c.error == slot("error"),
    }
    query = through(query, t.runs, "timer" if "timer" in given else "dated")
    return query.where(c.state.in_(slots("states")), _in_span(t), *(tests[name] for name in given))


def _in_order(query: Query, t: Tables, newest_first: bool) -> Query:
    columns = t.runs.c.dated, t.runs.c.id
    return query.order_by(*(column.desc() if newest_first else column for column in columns))


@cache
def _edge(newest_first: bool) -> Statement:
    def statement(t: Tables) -> Query:
        c = t.runs.c
        query = through(select(c.dated, c.id), t.runs, "dated")
        query = query.where(c.state == slot("state"), _in_span(t))
        return _in_order(query, t, newest_first).limit(1).offset(slot("skip"))

    return statement


@cache
def _find(given: tuple[str, ...], newest_first: bool) -> Statement:
    def statement(t: Tables) -> Query:
        c = t.runs.c
        query = _matching(select(c.dated, c.id, c.timer_id, func.length(c.job)), t, given)
        return _in_order(query, t, newest_first).limit(slot("limit"))

    return statement


@cache
def _count(given: tuple[str, ...]) -> Statement:
    return lambda t: _matching(select(func.count()).select_from(t.runs), t, given)


@cache
def _group(given: tuple[str, ...]) -> Statement:
    def statement(t: Tables) -> Query:
        c = t.runs.c
        sums = func.count(), func.min(c.dated), func.max(c.dated)
        query = _matching(select(func.max(c.id), c.target, c.error, *sums), t, given)
        return query.group_by(c.target, c.error)

    return statement


def _counts(t: Tables) -> Query:
    c = t.runs.c
    ids = through(select(c.id), t.runs, "dated").limit(slot("limit"))
    parts = (ids.where(c.state == state).subquery() for state in RunState)
    return select(*(select(func.count()).select_from(part).scalar_subquery() for part in parts))
