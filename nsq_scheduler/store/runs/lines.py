"""Wake-ups say when a line of runs is next worth a look, so a line that must wait costs nothing.

Whoever puts a run in line adds a wake-up for that line, which takes no lock. Whoever looks at the
line replaces the wake-ups that it read beforehand with one for what is left. So every waiting run
has a wake-up.

Many lines may wait for one thing: a target with no free slot, or a limit with no room. Their
wake-ups then queue behind the route that stands for that thing (see `Route.target_queue` and
`Route.key_queue`), and nodes read only that route's own wake-up. The same rule keeps it in place.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import func, select

from ...model.limit import UNLIMITED
from ...model.runs.run import Route
from ..statements import Query, Statement, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .keys import line_of, placement_of

_encode_route = msgspec.msgpack.Encoder().encode
_decode_route = msgspec.msgpack.Decoder(Route).decode

#: The most routes or wake-ups that a look over all placements reads.
SURVEY_ROWS = 500

#: A role and a node's name. Empty means any.
Placement = tuple[str, str]


class Wakeup(NamedTuple):
    at: int
    #: The route that it is queued behind.
    behind: Route | None = None


#: Stored wake-ups by their line's route, and then by id.
Wakeups = dict[Route, dict[int, Wakeup]]


class Head(NamedTuple):
    """A run at the front of its line."""

    id: int
    at: int
    size: int


class Lines:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def wake(self, wakeups: Mapping[Route, Wakeup]) -> None:
        """Add wake-ups, and one for each route that some are queued behind."""
        latest_first = sorted(wakeups.values(), key=lambda wakeup: -wakeup.at)
        queues = {behind: Wakeup(at) for at, behind in latest_first if behind}
        rows = [
            (at, placement_of(r.role, r.node), line_of(behind) if behind else 0, _encode_route(r))
            for r, (at, behind) in (*wakeups.items(), *queues.items())
        ]
        columns = "at", "placement", "behind", "route"
        await self._tx.insert(self._tx.tables.run_wakeups, rows, columns=columns)

    async def wake_keys(self, keys: Collection[str], until: int, now: int) -> None:
        """Wake now all the lines and queues with these limit keys that would wake by `until`."""
        found = await self._tx.rows(_routes, until=until, limit=UNLIMITED)
        routes = (_decode_route(route) for (route,) in found)
        await self.wake({route: Wakeup(now) for route in routes if route.limit_key in keys})

    async def due(self, placements: Collection[Placement], until: int, limit: int) -> Wakeups:
        """The earliest wake-ups that are not queued."""
        mine = [placement_of(*each) for each in placements]
        return _by_route(await self._tx.rows(_due, mine=mine, until=until, limit=limit))

    async def next_after(self, placements: Collection[Placement], time: int) -> int | None:
        mine = [placement_of(*each) for each in placements]
        return next((at for (at,) in await self._tx.rows(_next, mine=mine, time=time)), None)

    async def heads(self, wanted: Mapping[Route, int]) -> dict[Route, list[Head]]:
        """The first runs of each line: at least as many as are wanted, or else all."""
        found = await self._first_rows(_heads, wanted)
        return {route: list(map(Head._make, rows)) for route, rows in found.items()}

    async def queued_behind(self, wanted: Mapping[Route, int]) -> dict[Route, Wakeups]:
        """So many of the first wake-ups behind each route. Empty queues are left out."""
        found = await self._first_rows(_queued, wanted)
        return {r: _by_route(rows[: wanted[r]], r) for r, rows in found.items() if rows}

    async def move(self, read: Wakeups, to: Mapping[Route, Wakeup | None]) -> None:
        """Replace wake-ups that were read before their lines were. None means an empty line."""
        moved = [route for route, new in to.items() if list(read[route].values()) != [new]]
        if routes := {wakeup_id: route for route in moved for wakeup_id in read[route]}:
            locked = await self._tx.rows(_take, ids=sorted(routes))
            await self._tx.delete(self._tx.tables.run_wakeups, list(map(tuple, locked)))
            await self.wake({routes[i]: new for (i,) in locked if (new := to[routes[i]])})

    async def waiting(self, wakeups_until: int, runs_until: int) -> dict[Route, int]:
        """Lines of any placement with a wake-up and a run by those times, and the run's time.

        The first line of a queue stands for the rest.
        """
        found = await self._tx.rows(_routes, until=wakeups_until, limit=SURVEY_ROWS)
        routes = {_decode_route(route): 1 for (route,) in found}
        for queue in (await self.queued_behind(routes)).values():
            routes |= dict.fromkeys(queue, 1)
        lines = await self.heads(routes)
        return {r: heads[0].at for r, heads in lines.items() if heads and heads[0].at <= runs_until}

    async def tidy(self, before: int) -> None:
        """Merge or drop old wake-ups that no node reads, as for a role that none has."""
        await self._tidy(_by_route(await self._tx.rows(_earliest, until=before, limit=SURVEY_ROWS)))

    async def tidy_routes(self, routes: Collection[Route]) -> None:
        """Drop the wake-ups of these lines and of their queues, if nothing waits there now."""
        for some in (routes, {q for r in routes for q in (r.target_queue, r.key_queue)}):
            if encoded := list(map(_encode_route, some)):
                await self._tidy(_by_route(await self._tx.rows(_of_routes, routes=encoded)))

    async def _tidy(self, old: Wakeups) -> None:
        wanted = dict.fromkeys(old, 1)
        lines, queues = await self.heads(wanted), await self.queued_behind(wanted)
        to = {route: Wakeup(heads[0].at) if heads else None for route, heads in lines.items()}
        await self.move(old, to | {route: min(old[route].values()) for route in queues})

    async def _first_rows(
        self, statement: Statement, wanted: Mapping[Route, int]
    ) -> dict[Route, list[Any]]:
        """Read the start of many ranges of an index, in few statements."""
        routes = {line_of(route): route for route in wanted}
        found: dict[Route, list[Any]] = {route: [] for route in wanted}
        lines, covered = sorted(routes), 50
        while lines:
            # A long range fills a page, and short ones come many to a page.
            limit = wanted[routes[lines[0]]] + min(2 * covered, 2 * len(lines) - 2)
            page = await self._tx.rows(statement, lines=lines, limit=limit)
            for line, *cells in page:
                found[routes[line]].append(cells)
            if len(page) < limit:
                break
            last = routes[page[-1][0]]
            covered = lines.index(page[-1][0]) + 1
            if len(found[last]) < wanted[last]:
                found[last], covered = [], covered - 1
            del lines[:covered]
        return found


def _by_route(rows: Iterable[Any], behind: Route | None = None) -> Wakeups:
    wakeups: Wakeups = defaultdict(dict)
    for wakeup_id, at, route in rows:
        wakeups[_decode_route(route)][wakeup_id] = Wakeup(at, behind)
    return wakeups


def _unqueued(t: Tables, *columns: Any) -> Query:
    return through(select(*columns), t.run_wakeups, "queue").where(t.run_wakeups.c.behind == 0)


def _earliest(t: Tables) -> Query:
    c = t.run_wakeups.c
    due = _unqueued(t, c.id, c.at, c.route).where(c.at <= slot("until"))
    return due.order_by(c.at).limit(slot("limit"))


def _due(t: Tables) -> Query:
    return _earliest(t).where(t.run_wakeups.c.placement.in_(slots("mine")))


def _next(t: Tables) -> Query:
    c = t.run_wakeups.c
    later = _unqueued(t, c.at).where(c.placement.in_(slots("mine")), c.at > slot("time"))
    return later.order_by(c.at).limit(1)


def _routes(t: Tables) -> Query:
    c = t.run_wakeups.c
    due = _unqueued(t, c.route).where(c.at <= slot("until"))
    return due.group_by(c.route).order_by(func.min(c.at)).limit(slot("limit"))


def _of_routes(t: Tables) -> Query:
    c = t.run_wakeups.c
    return select(c.id, c.at, c.route).where(c.route.in_(slots("routes")))


def _take(t: Tables) -> Query:
    c = t.run_wakeups.c
    query = through(select(c.id), t.run_wakeups).where(c.id.in_(slots("ids")))
    return query.with_for_update(skip_locked=True)


def _queued(t: Tables) -> Query:
    c = t.run_wakeups.c
    query = through(select(c.behind, c.id, c.at, c.route), t.run_wakeups, "queue")
    return query.where(c.behind.in_(slots("lines"))).order_by(c.behind, c.at).limit(slot("limit"))


def _heads(t: Tables) -> Query:
    c = t.runs.c
    query = through(select(c.line, c.id, c.at, c.size), t.runs, "line")
    return query.where(c.line.in_(slots("lines"))).order_by(c.line, c.at, c.id).limit(slot("limit"))
