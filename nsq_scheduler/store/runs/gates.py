"""One row for each key that is limited or held back. Its lock makes a limit hold across nodes."""

from collections.abc import Collection, Mapping

from sqlalchemy import func, select

from ...model.limit import REMEMBERED_MS, Gate
from ..statements import Query, Statement, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .keys import gate_of


class Gates:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def read(self, keys: Collection[str]) -> dict[str, Gate]:
        return await self._fetch(_read, keys)

    async def create(self, keys: Collection[str], now: int) -> None:
        rows = sorted((gate_of(key), 0, 0, now + REMEMBERED_MS) for key in keys)
        await self._tx.insert(self._tx.tables.run_gates, rows, ignore=True)

    async def lock(self, keys: Collection[str]) -> dict[str, Gate]:
        return await self._fetch(_lock, keys)

    async def take(self, keys: Collection[str]) -> dict[str, Gate]:
        """Lock those that no one else holds, and count their runs under way."""
        gates = await self._fetch(_take, keys)
        if by_id := {gate_of(key): gate for key, gate in gates.items()}:
            for gate_id, running in await self._tx.rows(_running, ids=by_id):
                by_id[gate_id].running = running
        return gates

    async def save(self, gates: Mapping[str, Gate]) -> None:
        rows = [(gate_of(k), g.last_start_us, g.held_until, g.expires_at) for k, g in gates.items()]
        changing = "last_start_us", "held_until", "expires_at"
        await self._tx.insert(self._tx.tables.run_gates, rows, update=changing)

    async def purge(self, now: int, limit: int) -> int:
        found = await self._tx.rows(_old, now=now, limit=limit)
        await self._tx.delete(self._tx.tables.run_gates, list(map(tuple, found)))
        return len(found)

    async def _fetch(self, statement: Statement, keys: Collection[str]) -> dict[str, Gate]:
        by_id = {gate_of(key): key for key in keys}
        found = await self._tx.rows(statement, ids=sorted(by_id)) if by_id else ()
        return {by_id[gate_id]: Gate(*times) for gate_id, *times in found}


def _read(t: Tables) -> Query:
    return through(select(t.run_gates), t.run_gates).where(t.run_gates.c.id.in_(slots("ids")))


def _lock(t: Tables) -> Query:
    return _read(t).with_for_update()


def _take(t: Tables) -> Query:
    return _read(t).with_for_update(skip_locked=True)


def _running(t: Tables) -> Query:
    line = t.runs.c.line
    query = through(select(line, func.count()), t.runs, "line")
    return query.where(line.in_(slots("ids"))).group_by(line)


def _old(t: Tables) -> Query:
    c = t.run_gates.c
    old = through(select(c.id), t.run_gates, "expiry").where(c.expires_at < slot("now"))
    return old.limit(slot("limit")).with_for_update(skip_locked=True)
