"""Finds, counts and groups runs, a window at a time, so that no statement grows with the store."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, case, func, or_, select

from ...model.limit import RAMP_UP_MS
from ...model.runs.filter import Group, Place, RunFilter, Span
from ...model.runs.run import IN_LINE, OPEN, Obstacle, RunState
from ..statements import Query, Statement, prefix_range, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction

_TEXTS = ("timer", "tag", "prefix", "target", "path", "error")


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

    async def group(
        self, wanted: RunFilter, span: Span, window: int
    ) -> tuple[list[tuple[int, Group]], Span | None]:
        """The groups in one window, each after the id of one of its runs."""
        part, rest = await self._split(wanted, span, window, False)
        rows = await self._tx.rows(_group(_given(wanted)), **_slots(wanted, part))
        return [
            (run_id, Group("", target.decode(), path.decode(), error.decode(), *sums))
            for run_id, target, path, error, *sums in rows
        ], rest

    async def obstacles(self, ids: Collection[int], now: int) -> dict[int, Obstacle]:
        """Of those among these runs that have one."""
        rows = await self._tx.rows(_obstacles, ids=ids, now=now) if ids else ()
        return {
            run_id: Obstacle(error.decode(), held_until, (hold_error or b"").decode())
            for run_id, error, held_until, hold_error in rows
            if error
        }

    async def counts(self, now: int, limit: int) -> tuple[dict[RunState, int], int]:
        """By state, each up to `limit`, and how many of those have an obstacle."""
        [(*by_state, others)] = await self._tx.rows(_counts, now=now, limit=limit)
        counts = dict(zip(RunState, by_state, strict=True))
        return counts, counts[RunState.RETRYING] + others

    async def _split(
        self, wanted: RunFilter, span: Span, window: int, newest_first: bool
    ) -> tuple[Span, Span | None]:
        """The first part of a span, with up to `window` runs of each state, and the rest."""
        statement = _edge(bool(wanted.timer), newest_first)
        values = _bounds(span)
        values.update(timer=wanted.timer.encode(), skip=window - 1)
        found = [await self._tx.prefetch(statement, **values, state=s) for s in wanted.states]
        await self._tx.flush()
        if not (edges := [Place(*row) for rows in found for row in rows]):
            return span, None
        edge = max(edges) if newest_first else min(edges)
        part = Span(edge, span.high) if newest_first else Span(span.low, edge)
        return part, span.beyond(edge, newest_first)


def _given(wanted: RunFilter) -> tuple[str, ...]:
    return tuple(name for name in (*_TEXTS, "retrying_at") if getattr(wanted, name))


def _bounds(span: Span) -> dict[str, Any]:
    return dict(zip(("low", "low_id", "high", "high_id"), (*span.low, *span.high), strict=True))


def _slots(wanted: RunFilter, span: Span) -> dict[str, Any]:
    texts = {name: getattr(wanted, name).encode() for name in _TEXTS}
    _, past = prefix_range(wanted.prefix)
    return (
        _bounds(span) | texts | {"states": wanted.states, "now": wanted.retrying_at, "past": past}
    )


def _of_hold(t: Tables, runs: Any, column: Any, since: Any) -> Any:
    """A column of the limiter that a run in line waits for, if its hold ends after `since`."""
    c = t.run_limiters.c
    query = select(column).where(c.id == runs.c.limiter, c.held_until > since)
    return case((runs.c.state.in_(sorted(IN_LINE)), query.correlate(runs).scalar_subquery()))


def _held_until(t: Tables) -> Any:
    return _of_hold(t, t.runs, t.run_limiters.c.held_until, slot("now"))


def _hold_error(t: Tables, runs: Any) -> Any:
    """It lasts through the ramp-up, during which one run tries and the rest still wait."""
    return _of_hold(t, runs, t.run_limiters.c.error, slot("now") - RAMP_UP_MS)


def _obstacle(t: Tables) -> Any:
    """`Obstacle.error` of an open run, or NULL."""

    def error_of(runs: Any) -> Any:
        return func.coalesce(func.nullif(runs.c.error, b""), _hold_error(t, runs))

    c, ahead = t.runs.c, t.runs.alias("ahead")
    in_queue = select(func.max(error_of(ahead))).select_from(ahead).correlate(t.runs)
    in_queue = in_queue.where(*(ahead.c[n] == c[n] for n in ("timer_id", "node", "backfill")))
    # A lookup for each state, because with IN the server would read all of the timer's runs.
    states = RunState.RETRYING, RunState.RUNNING, RunState.WAITING
    errors = (in_queue.where(ahead.c.state == state).scalar_subquery() for state in states)
    behind = case((c.state == RunState.QUEUED, func.coalesce(*errors)))
    return func.coalesce(error_of(t.runs), behind)


def _error(t: Tables, given: tuple[str, ...]) -> Any:
    return _obstacle(t) if "retrying_at" in given else t.runs.c.error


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
        "path": c.path == slot("path"),
        "error": _error(t, given) == slot("error"),
        "retrying_at": _obstacle(t).is_not(None),
    }
    query = through(query, t.runs, "of_timer" if "timer" in given else "dated")
    return query.where(c.state.in_(slots("states")), _in_span(t), *(tests[name] for name in given))


def _in_order(query: Query, t: Tables, newest_first: bool) -> Query:
    columns = t.runs.c.dated, t.runs.c.id
    return query.order_by(*(column.desc() if newest_first else column for column in columns))


@cache
def _edge(of_one_timer: bool, newest_first: bool) -> Statement:
    def statement(t: Tables) -> Query:
        c = t.runs.c
        query = through(select(c.dated, c.id), t.runs, "of_timer" if of_one_timer else "dated")
        if of_one_timer:
            query = query.where(c.timer_id == slot("timer"))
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
def _group(given: tuple[str, ...]) -> Statement:
    def statement(t: Tables) -> Query:
        c = t.runs.c
        derived = _error(t, given).label("cause"), _held_until(t).label("held_until")
        run = _matching(select(c.id, c.target, c.path, c.dated, *derived), t, given).subquery().c
        key = run.target, run.path, run.cause
        times = func.min(run.dated), func.max(run.dated), func.coalesce(func.max(run.held_until), 0)
        return select(func.max(run.id), *key, func.count(), *times).group_by(*key)

    return statement


def _obstacles(t: Tables) -> Query:
    c = t.runs.c
    query = through(select(c.id, _obstacle(t), _held_until(t), _hold_error(t, t.runs)), t.runs)
    return query.where(c.id.in_(slots("ids")), c.state.in_(sorted(OPEN)))


def _counts(t: Tables) -> Query:
    """A count for each state, then one of the obstacles in states that need not have one."""

    def count(column: Any, *states: RunState) -> Any:
        query = through(select(column.label("counted")), t.runs, "dated").limit(slot("limit"))
        some = query.where(t.runs.c.state.in_(states)).subquery()
        return select(func.count(some.c.counted)).scalar_subquery()

    others = count(_obstacle(t), RunState.WAITING) + count(_obstacle(t), RunState.QUEUED)
    others += count(_obstacle(t), RunState.RUNNING, RunState.STOPPING)
    return select(*(count(t.runs.c.id, state) for state in RunState), others)
