"""One row for each key that has a limit or a hold. Its lock makes a limit apply across nodes."""

from collections.abc import Collection, Mapping

from sqlalchemy import func, select

from ...model.limit import RAMP_UP_MS, REMEMBERED_MS, Limiter
from ..statements import Query, Statement, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .keys import limiter_of


class Limiters:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def read(self, keys: Collection[str]) -> dict[str, Limiter]:
        return await self._fetch(_read, keys)

    async def create(self, keys: Collection[str], now: int) -> None:
        rows = sorted((limiter_of(key), 0, 0, now + REMEMBERED_MS, b"") for key in keys)
        await self._tx.insert(self._tx.tables.run_limiters, rows, ignore=True)

    async def lock(self, keys: Collection[str]) -> dict[str, Limiter]:
        return await self._fetch(_lock, keys)

    async def take(self, keys: Collection[str]) -> dict[str, Limiter]:
        """Lock those that no one else has locked, and count their runs under way."""
        limiters = await self._fetch(_take, keys)
        if by_id := {limiter_of(key): limiter for key, limiter in limiters.items()}:
            for limiter_id, running in await self._tx.rows(_running, ids=by_id):
                by_id[limiter_id].running = running
        return limiters

    async def save(self, limiters: Mapping[str, Limiter]) -> None:
        rows = [
            (limiter_of(key), x.last_start_us, x.held_until, x.expires_at, x.error.encode())
            for key, x in limiters.items()
        ]
        changing = "last_start_us", "held_until", "expires_at", "error"
        await self._tx.insert(self._tx.tables.run_limiters, rows, update=changing)

    async def count_holds(self, now: int, limit: int) -> int:
        """Keys that are on hold or just after one, so that a hold that is renewed shows no gap."""
        [(count,)] = await self._tx.rows(_holds, since=now - RAMP_UP_MS, limit=limit)
        return int(count)

    async def purge(self, now: int, limit: int) -> int:
        found = await self._tx.find_and_lock(_old, "expiry", limit, now=now)
        await self._tx.delete(self._tx.tables.run_limiters, found)
        return len(found)

    async def _fetch(self, statement: Statement, keys: Collection[str]) -> dict[str, Limiter]:
        by_id = {limiter_of(key): key for key in keys}
        found = await self._tx.rows(statement, ids=sorted(by_id)) if by_id else ()
        return {
            by_id[limiter_id]: Limiter(last_start_us, held_until, expires_at, error.decode())
            for limiter_id, last_start_us, held_until, expires_at, error in found
        }


def _read(t: Tables) -> Query:
    query = through(select(t.run_limiters), t.run_limiters)
    return query.where(t.run_limiters.c.id.in_(slots("ids")))


def _lock(t: Tables) -> Query:
    return _read(t).with_for_update()


def _take(t: Tables) -> Query:
    return _read(t).with_for_update(skip_locked=True)


def _running(t: Tables) -> Query:
    line = t.runs.c.line
    query = through(select(line, func.count()), t.runs, "line")
    return query.where(line.in_(slots("ids"))).group_by(line)


def _holds(t: Tables) -> Query:
    c = t.run_limiters.c
    held = through(select(c.id), t.run_limiters, "hold").where(c.held_until > slot("since"))
    return select(func.count()).select_from(held.limit(slot("limit")).subquery())


def _old(t: Tables) -> Query:
    c = t.run_limiters.c
    return select(c.id).where(c.expires_at < slot("now"))
