"""Batches of runs that a person has retried or dismissed, and that are yet to be changed."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import Update, select, update

from ...model.runs.filter import Selection
from ..statements import Query, slot, through
from ..tables import Tables
from ..transaction import Transaction


class BulkBatches:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, batches: Iterable[tuple[str, Selection]], at: int) -> None:
        """Each comes after the id of the timer that it waits for, or an empty text."""
        rows = [(timer.encode(), at, msgspec.msgpack.encode(batch)) for timer, batch in batches]
        await self._tx.insert(self._tx.tables.run_bulk, rows, columns=("timer_id", "at", "record"))

    async def take(self, now: int) -> tuple[int, str, Selection] | None:
        """Lock the first that is due and not locked. Returns its id, its timer's id and itself."""
        for batch_id, key, record in await self._tx.rows(_first, now=now):
            return batch_id, key.decode(), msgspec.msgpack.decode(record, type=Selection)
        return None

    async def next_after(self, time: int) -> int | None:
        return next((at for (at,) in await self._tx.rows(_next, time=time)), None)

    async def delete(self, batch_id: int) -> None:
        await self._tx.delete(self._tx.tables.run_bulk, [(batch_id,)])

    async def postpone(self, batch_id: int, timer_id: str, rest: Selection, until: int) -> None:
        """Store what is left of a batch. All that wait for its timer keep their order."""
        key = timer_id.encode()
        row = batch_id, key, until, msgspec.msgpack.encode(rest)
        await self._tx.insert(self._tx.tables.run_bulk, [row], update=("record",))
        await self._tx.post(_postpone, key=key, until=until)


def _first(t: Tables) -> Query:
    c = t.run_bulk.c
    due = through(select(c.id, c.timer_id, c.record), t.run_bulk, "at").where(c.at <= slot("now"))
    return due.order_by(c.at, c.id).limit(1).with_for_update(skip_locked=True)


def _next(t: Tables) -> Query:
    at = t.run_bulk.c.at
    return through(select(at), t.run_bulk, "at").where(at > slot("time")).order_by(at).limit(1)


def _postpone(t: Tables) -> Update:
    return update(t.run_bulk).where(t.run_bulk.c.timer_id == slot("key")).values(at=slot("until"))
