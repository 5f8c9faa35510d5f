"""Messages that were committed with a change, and wait here until nsqd has them."""

from collections import defaultdict

import msgspec
from sqlalchemy import select

from .transaction import Transaction

ByTopic = dict[str, list[bytes]]

_ROWS_AT_ONCE = 20
_ROW_BYTES = 512 * 1024


class Outbox:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, messages: list[tuple[str, bytes]]) -> None:
        groups: list[list[tuple[str, bytes]]] = []
        size = _ROW_BYTES
        for message in messages:
            if size >= _ROW_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(message)
            size += len(message[1])
        rows = [(msgspec.msgpack.encode(group),) for group in groups]
        await self._tx.insert(self._tx.tables.outbox, rows, columns=("messages",))

    async def take(self) -> ByTopic:
        """Remove the oldest messages. Publish them before the commit."""
        outbox = self._tx.tables.outbox
        query = select(outbox).order_by(outbox.c.id).limit(_ROWS_AT_ONCE)
        found = await self._tx.rows(query.with_for_update(skip_locked=True))
        await self._tx.delete(outbox, [(row.id,) for row in found])
        messages: ByTopic = defaultdict(list)
        for row in found:
            for topic, body in msgspec.msgpack.decode(row.messages):
                messages[topic].append(body)
        return messages
