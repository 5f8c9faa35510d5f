"""Runs: the queue of attempts to make, and the history of those that were made.

Lock a timer before its runs. Only a lease, which waits for no lock, takes runs alone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Select, select, update

from ..model.fire import Fire
from ..model.run import OPEN, Attempt, Job, Route, Run, RunState
from ..model.timer import Timer
from .transaction import Cells, Transaction, literals

_decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_route = msgspec.json.Decoder(Route).decode
_FINISHED = [state for state in RunState if state not in OPEN]
_COLUMNS = ("timer_id", "state", "route", "at", "attempts", "job")
_READ = ("id", "timer_id", "state", "at", "attempts", "job")
_ROUTES_PAGE = 100


class OpenRun(NamedTuple):
    id: int
    state: RunState
    #: The node that it is pinned to, or empty.
    node: str


class Runs:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, runs: Sequence[Run]) -> None:
        await self._tx.insert(self._tx.tables.runs, [_cells(run) for run in runs], columns=_COLUMNS)

    async def save(self, runs: Iterable[Run]) -> None:
        rows = [(run.id, *_cells(run)) for run in runs]
        await self._tx.insert(self._tx.tables.runs, rows, update=_COLUMNS[1:])

    def select_runs(self) -> Select[Any]:
        """The query that `fetch` can read."""
        return select(*(self._tx.tables.runs.c[name] for name in _READ))

    async def fetch(self, query: Select[Any] | str) -> list[Run]:
        found = []
        for run_id, timer_id, state, at, attempts, record in await self._tx.rows(query):
            try:
                job = _decode_job(record)
            except ValueError:
                # With no action it fails at its first attempt, and so gets out of the way.
                fire = Fire(timer_id.decode(), at, at, at, 0, False, b"")
                job = Job(fire, "{}", Route(""), history=[Attempt("", at)])
            found.append(Run(job, RunState(state), at, attempts, run_id))
        return found

    async def read(self, run_id: int) -> Run | None:
        found = await self.fetch(self.select_runs().where(self._tx.tables.runs.c.id == run_id))
        return found[0] if found else None

    async def lock(self, ids: Collection[int]) -> list[Run]:
        if not ids:
            return []
        return await self.fetch(
            f"SELECT {', '.join(_READ)} FROM `{self._tx.tables.runs.name}`"
            f" {self._tx.backend.by_primary_key}"
            f" WHERE id IN ({','.join(f'{run_id:d}' for run_id in ids)})"
            f" {self._tx.backend.for_update}",
        )

    async def waiting_routes(self) -> list[tuple[Route, int]]:
        """Each route that has runs waiting, with the earliest time that one may start."""
        # Each page skips the rest of its last route. A GROUP BY may read every waiting run instead.
        earliest: dict[bytes, int] = {}
        last = b""
        while True:
            size = max(_ROUTES_PAGE, len(earliest))
            page = await self._tx.rows(
                f"SELECT route, at FROM `{self._tx.tables.runs.name}` {self._by_turn()}"
                f" WHERE state = {RunState.WAITING:d} AND route > {literals([last])}"
                f" ORDER BY route, at LIMIT {size:d}"
            )
            for last, at in page:
                earliest.setdefault(last, at)
            if len(page) < size:
                return [(_decode_route(route), at) for route, at in earliest.items()]

    async def take_waiting(self, route: Route, until: int, limit: int) -> list[Run]:
        return await self.fetch(
            f"SELECT {', '.join(_READ)} FROM `{self._tx.tables.runs.name}` {self._by_turn()}"
            f" WHERE state = {RunState.WAITING:d}"
            f" AND route = {literals([msgspec.json.encode(route)])}"
            f" AND at <= {until:d} ORDER BY at LIMIT {limit:d} {self._tx.backend.skip_locked}",
        )

    async def renew(self, leases: Collection[tuple[int, int]], until: int) -> set[tuple[int, int]]:
        """Extend leases, each a run id and an attempt number. Returns those that are still held."""
        runs = self._tx.tables.runs
        c = runs.c
        query = (
            select(c.id, c.attempts, c.state)
            .with_hint(runs, "FORCE INDEX (PRIMARY)", "mysql")
            .where(c.id.in_(sorted(run_id for run_id, _ in leases)))
            .with_for_update()
        )
        held = {
            (run_id, attempts)
            for run_id, attempts, state in await self._tx.rows(query)
            if state == RunState.RUNNING and (run_id, attempts) in leases
        }
        if held:
            ids = [run_id for run_id, _ in held]
            await self._tx.execute(update(runs).where(c.id.in_(ids)).values(at=until))
        return held

    async def expired(self, now: int, limit: int) -> list[Run]:
        """Runs whose node has stopped renewing its lease."""
        c = self._tx.tables.runs.c
        query = self.select_runs().where(c.state == RunState.RUNNING.value, c.at < now).limit(limit)
        return await self.fetch(query)

    async def open_runs(self, keys: Collection[bytes]) -> defaultdict[bytes, list[OpenRun]]:
        """The unfinished runs of these timers, oldest first."""
        by_timer = defaultdict(list)
        if keys:
            runs = self._tx.tables.runs
            found = await self._tx.rows(
                f"SELECT id, timer_id, state, route FROM `{runs.name}` {self._by_timer()}"
                f" WHERE timer_id IN ({literals(keys)}) AND state <= {RunState.RUNNING:d}"
            )
            for run_id, key, state, route in sorted(found):
                by_timer[key].append(OpenRun(run_id, RunState(state), _decode_route(route).node))
        return by_timer

    async def release_queued(self, ids: Collection[int]) -> None:
        runs = self._tx.tables.runs
        await self._tx.execute(
            update(runs).where(runs.c.id.in_(ids)).values(state=RunState.WAITING.value)
        )

    async def cancel_waiting(self, timers: Sequence[Timer]) -> None:
        """Call off the runs of these timers that are not under way."""
        if timers:
            at = max(timer.ended_at or timer.defined.stamp.received for timer in timers)
            await self._tx.post(
                f"UPDATE `{self._tx.tables.runs.name}` {self._by_timer()}"
                f" SET state = {RunState.CANCELLED:d}, route = x'', at = {at:d}"
                f" WHERE timer_id IN ({literals(timer.id.encode() for timer in timers)})"
                f" AND state < {RunState.RUNNING:d}"
            )

    async def trim(self, keys: Collection[bytes], keep: int) -> None:
        """Delete all but the newest `keep` finished runs of each of these timers."""
        if keys:
            found = await self._tx.rows(
                "SELECT id FROM (SELECT id,"
                " ROW_NUMBER() OVER (PARTITION BY timer_id ORDER BY id DESC) AS place"
                f" FROM `{self._tx.tables.runs.name}` {self._by_timer()}"
                f" WHERE timer_id IN ({literals(keys)})"
                f" AND state > {RunState.RUNNING:d}) AS ranked WHERE place > {keep:d}"
            )
            await self._tx.delete(self._tx.tables.runs, [tuple(row) for row in found])

    async def purge(self, before: int, limit: int) -> int:
        runs = self._tx.tables.runs
        old = select(runs.c.id).where(
            runs.c.state.in_([state.value for state in _FINISHED]),
            runs.c.route == b"",
            runs.c.at < before,
        )
        keys = await self._tx.rows(old.limit(limit).with_for_update(skip_locked=True))
        await self._tx.delete(runs, [tuple(key) for key in keys])
        return len(keys)

    def _by_timer(self) -> str:
        return self._tx.backend.by_index(f"{self._tx.tables.runs.name}_timer")

    def _by_turn(self) -> str:
        return self._tx.backend.by_index(f"{self._tx.tables.runs.name}_turn")


def _cells(run: Run) -> Cells:
    job = run.job
    # Without a route, the finished runs of a state lie in time order, ready to purge.
    route = msgspec.json.encode(job.route) if run.state in OPEN else b""
    record = msgspec.msgpack.encode(job)
    return job.fire.timer_id.encode(), run.state, route, run.at, run.attempts, record
