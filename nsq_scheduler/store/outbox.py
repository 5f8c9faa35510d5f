"""Messages that were committed with a change, and wait here until nsqd has them."""

from collections.abc import Collection, Iterable

import msgspec
from sqlalchemy import Update, select, update

from .statements import Query, slot, slots, through
from .tables import Tables
from .transaction import Transaction

#: A topic and a body.
Outgoing = tuple[str, bytes]

_ROWS_AT_ONCE = 16
#: A row holds this much at most, or else one message.
_ROW_BYTES = 256 * 1024

_decode = msgspec.msgpack.Decoder(list[Outgoing]).decode


def _due(t: Tables) -> Query:
    c = t.outbox.c
    due = select(c.id).where(c.at <= slot("now")).order_by(c.at, c.id).limit(_ROWS_AT_ONCE)
    return through(due, t.outbox, "at").with_for_update(skip_locked=True)


def _lock(t: Tables) -> Query:
    c = t.outbox.c
    rows = select(c.id, c.messages).where(c.id.in_(slots("ids"))).order_by(c.id)
    return through(rows, t.outbox).with_for_update(skip_locked=True)


def _postpone(t: Tables) -> Update:
    return update(t.outbox).where(t.outbox.c.id == slot("serial")).values(at=slot("until"))


class Outbox:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, messages: Iterable[Outgoing], not_before: int = 0) -> None:
        groups: list[list[Outgoing]] = []
        size = 0
        for topic, body in messages:
            size += len(topic) + len(body)
            if size > _ROW_BYTES or not groups:
                groups.append([])
                size = len(topic) + len(body)
            groups[-1].append((topic, body))
        rows = [(msgspec.msgpack.encode(group), not_before) for group in groups]
        await self._tx.insert(self._tx.tables.outbox, rows, columns=("messages", "at"))

    async def due(self, now: int) -> list[int]:
        """The serials of the oldest rows that no one is publishing."""
        return [serial for (serial,) in await self._tx.rows(_due, now=now)]

    async def take(self, serials: Collection[int]) -> dict[int, list[Outgoing]]:
        """Remove those that no one else has taken. Publish them before the commit."""
        found = await self._tx.rows(_lock, ids=serials)
        await self._tx.delete(self._tx.tables.outbox, [(serial,) for serial, _ in found])
        return {serial: _decode(messages) for serial, messages in found}

    async def postpone(self, serial: int, until: int) -> None:
        await self._tx.post(_postpone, serial=serial, until=until)
