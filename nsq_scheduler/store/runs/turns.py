"""Turns say when a line of runs is next worth a look, so lines that must wait cost nothing.

Whoever puts a run in line adds a turn for it, which waits for no lock. Whoever looks at the line
replaces the turns that it read beforehand with one for what is left. So no run is without a turn.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import func, select

from ...model.runs.run import Route
from ..statements import Query, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .keys import line_of, placement_of

_decode_route = msgspec.msgpack.Decoder(Route).decode

#: The most routes or turns that a look over all placements takes in.
SURVEY_ROWS = 500

#: A role and a node's name. Empty means any.
Placement = tuple[str, str]


class Turn(NamedTuple):
    at: int
    id: int


class Head(NamedTuple):
    """A run at the front of its line."""

    id: int
    at: int
    size: int


class Turns:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, times: Mapping[Route, int]) -> None:
        rows = [
            (at, placement_of(route.role, route.node), msgspec.msgpack.encode(route))
            for route, at in times.items()
        ]
        await self._tx.insert(self._tx.tables.run_turns, rows, columns=("at", "placement", "route"))

    async def due(
        self, placements: Collection[Placement], until: int, limit: int
    ) -> dict[Route, list[Turn]]:
        """The earliest turns, by route."""
        mine = [placement_of(*each) for each in placements]
        return _by_route(await self._tx.rows(_due, mine=mine, until=until, limit=limit))

    async def next_after(self, placements: Collection[Placement], time: int) -> int | None:
        mine = [placement_of(*each) for each in placements]
        return next((at for (at,) in await self._tx.rows(_next, mine=mine, time=time)), None)

    async def waiting(self, turns_until: int, runs_until: int) -> dict[Route, int]:
        """Routes of any placement with a turn and a run by those times, and the run's time."""
        found = await self._tx.rows(_routes, until=turns_until, limit=SURVEY_ROWS)
        lines = await self.heads({_decode_route(route): 1 for (route,) in found})
        return {r: heads[0].at for r, heads in lines.items() if heads and heads[0].at <= runs_until}

    async def tidy(self, before: int) -> None:
        """Merge or drop old turns that no node reads, such as those for a role that none has."""
        turns = _by_route(await self._tx.rows(_unread, until=before, limit=SURVEY_ROWS))
        lines = await self.heads(dict.fromkeys(turns, 1))
        await self.move(turns, {r: heads[0].at if heads else None for r, heads in lines.items()})

    async def heads(self, wanted: Mapping[Route, int]) -> dict[Route, list[Head]]:
        """The first runs of each line: at least as many as are wanted, or else all."""
        routes = {line_of(route): route for route in wanted}
        heads: dict[Route, list[Head]] = {route: [] for route in wanted}
        lines, covered = sorted(routes), 50
        while lines:
            # A long line fills a page, and short ones come many to a page.
            limit = wanted[routes[lines[0]]] + min(2 * covered, 2 * len(lines) - 2)
            page = await self._tx.rows(_heads, lines=lines, limit=limit)
            for line, run_id, at, size in page:
                heads[routes[line]].append(Head(run_id, at, size))
            if len(page) < limit:
                break
            last = routes[page[-1][0]]
            covered = lines.index(page[-1][0]) + 1
            if len(heads[last]) < wanted[last]:
                heads[last], covered = [], covered - 1
            del lines[:covered]
        return heads

    async def move(self, read: Mapping[Route, list[Turn]], to: Mapping[Route, int | None]) -> None:
        """Replace turns that were read before their lines were. None means an empty line."""
        moved = [route for route, at in to.items() if [turn.at for turn in read[route]] != [at]]
        routes = {turn.id: route for route in moved for turn in read[route]}
        if routes:
            ids = [turn_id for (turn_id,) in await self._tx.rows(_take, ids=sorted(routes))]
            await self._tx.delete(self._tx.tables.run_turns, [(turn_id,) for turn_id in ids])
            await self.add({routes[i]: at for i in ids if (at := to[routes[i]]) is not None})


def _by_route(rows: Iterable[Any]) -> dict[Route, list[Turn]]:
    turns: dict[Route, list[Turn]] = defaultdict(list)
    for turn_id, at, route in rows:
        turns[_decode_route(route)].append(Turn(at, turn_id))
    return turns


def _unread(t: Tables) -> Query:
    c = t.run_turns.c
    query = through(select(c.id, c.at, c.route), t.run_turns, "at").where(c.at <= slot("until"))
    return query.order_by(c.at).limit(slot("limit"))


def _due(t: Tables) -> Query:
    return _unread(t).where(t.run_turns.c.placement.in_(slots("mine")))


def _next(t: Tables) -> Query:
    c = t.run_turns.c
    query = through(select(c.at), t.run_turns, "at").where(c.placement.in_(slots("mine")))
    return query.where(c.at > slot("time")).order_by(c.at).limit(1)


def _routes(t: Tables) -> Query:
    c = t.run_turns.c
    due = through(select(c.route), t.run_turns, "at").where(c.at <= slot("until"))
    return due.group_by(c.route).order_by(func.min(c.at)).limit(slot("limit"))


def _take(t: Tables) -> Query:
    c = t.run_turns.c
    query = through(select(c.id), t.run_turns).where(c.id.in_(slots("ids")))
    return query.with_for_update(skip_locked=True)


def _heads(t: Tables) -> Query:
    c = t.runs.c
    query = through(select(c.line, c.id, c.at, c.size), t.runs, "line")
    return query.where(c.line.in_(slots("lines"))).order_by(c.line, c.at, c.id).limit(slot("limit"))
