"""Messages that were committed with a change, and wait here until nsqd has them."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec
from sqlalchemy import Update, select, update

from .statements import Query, slot, slots, through
from .tables import Tables
from .transaction import Transaction


class Outgoing(NamedTuple):
    topic: str
    body: bytes
    #: If it quotes a timer's data: which timer's, and as of when. An erase goes by these.
    timer_id: str = ""
    at: int = 0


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


def _page(t: Tables) -> Query:
    c = t.outbox.c
    page = select(c.id, c.messages).where(c.id > slot("after")).order_by(c.id).limit(_ROWS_AT_ONCE)
    return through(page, t.outbox)


def _wait_for(t: Tables) -> Query:
    c = t.outbox.c
    return through(select(c.at).where(c.id == slot("serial")), t.outbox).with_for_update()


def _postpone(t: Tables) -> Update:
    return update(t.outbox).where(t.outbox.c.id == slot("serial")).values(at=slot("until"))


class Outbox:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, messages: Iterable[Outgoing], not_before: int = 0) -> None:
        groups: list[list[Outgoing]] = []
        size = 0
        for each in messages:
            size += (own := len(each.topic) + len(each.body) + len(each.timer_id))
            if size > _ROW_BYTES or not groups:
                groups.append([])
                size = own
            groups[-1].append(each)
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

    async def erase(self, before: Mapping[str, int]) -> None:
        """Remove the messages that quote these timers as they were before these times.

        It reads the whole outbox, which is empty unless nsqd is in trouble.
        """
        after = 0
        while page := await self._tx.rows(_page, after=after):
            for serial, record in page:
                messages = _decode(record)
                kept = [each for each in messages if each.at >= before.get(each.timer_id, 0)]
                if len(kept) < len(messages):
                    # If it is being published, what nsqd refuses comes back in a later row.
                    for (at,) in await self._tx.rows(_wait_for, serial=serial):
                        await self._tx.delete(self._tx.tables.outbox, [(serial,)])
                        await self.add(kept, at)
            after = page[-1][0]

    async def postpone(self, serial: int, until: int) -> None:
        await self._tx.post(_postpone, serial=serial, until=until)
