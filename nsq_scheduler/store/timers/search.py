"""Finds timers for people. No statement here grows with the store."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, and_, func, select

from ...model.timers.record import PLAIN_MARK
from ...model.timers.timer import State
from ..statements import Query, Statement, prefix_range, slot, slots, through
from ..tables import Tables
from ..tags import has_tag
from ..transaction import Transaction
from .rows import LANES


class Place(NamedTuple):
    """Where a timer stands in a listing. In order of id, the numbers are 0."""

    at: int
    serial: int
    key: bytes


class Page(NamedTuple):
    """The timers found in one look, and where the next look begins, if there is more."""

    found: list[Place]
    reached: Place | None


class Search:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def by_time(self, state: State, after: Place | None, most: int) -> Page:
        """Scheduled timers soonest first, or those in another state newest first."""
        backwards = state != "scheduled"
        at, serial, _ = after or (2**62 if backwards else -1, 0, b"")
        found: list[Place] = []
        for lane in LANES[state]:
            # Two ranges, because no one way of comparing pairs uses the index on every server.
            for same_time in (True, False) if after else (False,):
                statement = _by_time(backwards, same_time)
                rows = await self._tx.rows(statement, lane=lane, at=at, serial=serial, most=most)
                found += map(Place._make, rows)
                if len(rows) == most:
                    break
        found = sorted(found, reverse=backwards)[:most]
        return Page(found, found[-1] if len(found) == most else None)

    async def by_id(
        self,
        after: Place | None,
        most: int,
        *,
        window: int,
        states: Sequence[State],
        rare: bool,
        tag: str,
        prefix: str,
    ) -> Page:
        """Up to `most` matches among the next `window` ids. `rare` states are read whole."""
        first, end = _id_range(prefix, after)
        values: dict[str, Any] = {
            "lanes": [lane for state in states for lane in LANES[state]],
            "tag": tag.encode(),
            "first": first,
        }
        tagged, last, more = bool(tag), end, False
        if tagged or not rare:
            [(seen, last)] = await self._tx.rows(_span(tagged), **values, last=end, most=window)
            if not seen:
                return Page([], None)
            more = seen == window
            rare = rare and more  # What is left of the tag is less to look through.
        if rare:
            last, more = end, False
        rows = await self._tx.rows(_matches(tagged, rare), **values, last=last, most=most)
        found = [Place(0, 0, key) for (key,) in rows]
        if len(found) == most:
            return Page(found, found[-1])
        return Page(found, Place(0, 0, last) if more else None)

    async def count(
        self, after: Place | None, window: int, tag: str, prefix: str
    ) -> tuple[Counter[State], Place | None]:
        """The timers among the next `window` ids by state, and where the next window begins."""
        first, end = _id_range(prefix, after)
        values: dict[str, Any] = {"tag": tag.encode(), "first": first, "last": end, "most": window}
        rows = await self._tx.rows(_by_lane(bool(tag)), **values)
        by_lane = {lane: count for lane, count, _ in rows}
        counts = {s: sum(by_lane.get(lane, 0) for lane in lanes) for s, lanes in LANES.items()}
        is_full = sum(by_lane.values()) == window
        return Counter(counts), Place(0, 0, max(row[2] for row in rows)) if is_full else None


def is_full(timers: Table) -> ColumnElement[bool]:
    """Whether a timer is stored in the full form."""
    return func.substr(timers.c.short_record, 2, 1) != PLAIN_MARK


def _id_range(prefix: str, after: Place | None) -> tuple[bytes, bytes]:
    first, past = prefix_range(prefix)
    return max(first, after.key + b"\0" if after else b""), past


@cache
def _by_time(backwards: bool, same_time: bool) -> Statement:
    def statement(tables: Tables) -> Query:
        c = tables.timers.c
        query = through(
            select(c.at, c.serial, c.id).where(c.lane == slot("lane")), tables.timers, "turn"
        )
        column = c.serial if same_time else c.at
        if same_time:
            query = query.where(c.at == slot("at"))
        if backwards:
            query = query.where(column < slot(column.name)).order_by(c.at.desc(), c.serial.desc())
        else:
            query = query.where(column > slot(column.name)).order_by(c.at, c.serial)
        return query.limit(slot("most"))

    return statement


def _ids(tables: Tables, tagged: bool) -> Query:
    """All ids, or those with a tag."""
    timers, tags = tables.timers, tables.tags
    if tagged:
        return through(select(tags.c.id).where(has_tag(tags)), tags)
    return through(select(timers.c.id), timers, "id")


def _in_order(ids: Query) -> Query:
    key = ids.selected_columns.id
    return ids.where(key.between(slot("first"), slot("last"))).order_by(key).limit(slot("most"))


@cache
def _span(tagged: bool) -> Statement:
    """How many ids a window holds, and the last of them."""

    def statement(tables: Tables) -> Query:
        return select(func.count(), func.max(_in_order(_ids(tables, tagged)).subquery().c.id))

    return statement


@cache
def _matches(tagged: bool, rare: bool) -> Statement:
    def statement(tables: Tables) -> Query:
        timers, tags = tables.timers, tables.tags
        in_lanes = timers.c.lane.in_(slots("lanes"))
        if rare:
            # Not the bare id, for whose order PostgreSQL could read the whole index of ids.
            key = func.substr(timers.c.id, 1).label("id")
            ids = through(select(key).where(in_lanes), timers, "turn")
            if tagged:
                ids = ids.where(_holds(tags, has_tag(tags), timers))
        else:
            ids = _ids(tables, tagged).where(_holds(timers, in_lanes, tags) if tagged else in_lanes)
        return _in_order(ids)

    return statement


def _holds(table: Any, condition: ColumnElement[bool], outer: Any) -> Any:
    """Not EXISTS, which the server could turn into a join that begins with the larger table."""
    same = and_(condition, table.c.id == outer.c.id)
    return select(1).select_from(table).where(same).scalar_subquery().is_not(None)


@cache
def _by_lane(tagged: bool) -> Statement:
    """For each lane, how many ids of a window it holds, and the last of them."""

    def statement(tables: Tables) -> Query:
        timers, tags = tables.timers, tables.tags
        of_tagged = select(timers.c.lane).where(timers.c.id == tags.c.id).scalar_subquery()
        lane = (of_tagged if tagged else timers.c.lane).label("lane")
        window = _in_order(_ids(tables, tagged).add_columns(lane)).subquery().c
        return select(window.lane, func.count(), func.max(window.id)).group_by(window.lane)

    return statement
