"""Commands by tag: one row for each tag, which its timers obey as they are read.

A gate orders them against other work. Whoever adds timers to a tag or fires tagged timers holds
it shared; whoever writes an order holds it alone. So once an order is committed, no claim that
missed it is still open, and a walk over the tag finds every timer that has not seen it.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import structlog
from sqlalchemy import Select, and_, select, tuple_, update

from ..model.record import NewerRecord, decode_orders, encode_orders
from ..model.tag_orders import TagOrders
from .migrations.record_0001 import convert_orders
from .transaction import Transaction, literals

log = structlog.get_logger()

_GATE = b""  # No tag is empty.


class Walk(NamedTuple):
    """An order that is still being applied to the timers of its tag."""

    tag: bytes
    reached: bytes
    record: bytes


class Tags:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def pass_gate(self) -> None:
        await self._tx.execute(self._gate().with_for_update(read=True))

    async def close_gate(self) -> None:
        await self._tx.execute(self._gate().with_for_update())

    def _gate(self) -> Select[int]:
        orders = self._tx.tables.tag_orders
        return select(orders.c.pending).where(orders.c.tag == _GATE)

    async def read_orders(self, tags: Collection[str]) -> dict[str, TagOrders]:
        if not tags:
            return {}
        found = await self._tx.rows(
            f"SELECT tag, record FROM `{self._tx.tables.tag_orders.name}`"
            f" WHERE tag IN ({literals(map(str.encode, tags))})"
        )
        orders = {}
        for tag, record in found:
            try:
                old = record[:1] >= b"\x80"
                orders[tag.decode()] = decode_orders(
                    convert_orders(tag.decode(), record) if old else record
                )
            except (ValueError, NewerRecord) as error:
                log.error("stored tag command cannot be read", tag=tag.decode(), cause=str(error))
        return orders

    async def write_orders(self, orders: Mapping[str, TagOrders], now: int) -> None:
        """Store orders, and start their walks afresh. The gate must be closed."""
        rows = [(tag.encode(), 1, now, b"", encode_orders(o)) for tag, o in orders.items()]
        await self._tx.insert(
            self._tx.tables.tag_orders, rows, update=("pending", "at", "reached", "record")
        )

    async def next_to_walk(self, limit: int) -> tuple[list[Walk], list[tuple[bytes, bytes]]]:
        """Pending walks, and up to `limit` of the (tag, id) pairs that they have yet to reach."""
        orders, tags = self._tx.tables.tag_orders, self._tx.tables.tags
        pending = select(orders.c.tag, orders.c.reached, orders.c.record).where(
            orders.c.pending == 1
        )
        # Newest first, so that a small tag does not wait for the whole of a large one.
        walks = [
            Walk(*row)
            for row in await self._tx.rows(pending.order_by(orders.c.at.desc()).limit(limit))
        ]
        fresh = [walk for walk in walks if not walk.reached]
        walks = fresh or walks[:1]
        if not walks:
            return [], []
        ahead = and_(tags.c.tag.in_([walk.tag for walk in walks]), tags.c.id > walks[0].reached)
        query = (
            select(tags.c.tag, tags.c.id).where(ahead).order_by(tags.c.tag, tags.c.id).limit(limit)
        )
        return walks, [(tag, key) for tag, key in await self._tx.rows(query)]

    async def advance(self, walks: list[Walk], last: tuple[bytes, bytes] | None) -> None:
        """Record that the walks have covered all pairs up to `last`, or all if it is None."""
        orders = self._tx.tables.tag_orders
        # Matching the record leaves alone an order that was replaced meanwhile.
        same = tuple_(orders.c.tag, orders.c.record)
        finished = [(walk.tag, walk.record) for walk in walks if last is None or walk.tag < last[0]]
        if finished:
            by_key = orders.c.tag.in_([tag for tag, _ in finished])
            await self._tx.execute(
                update(orders).where(by_key, same.in_(finished)).values(pending=0)
            )
        for walk in walks:
            if last and walk.tag == last[0]:
                this = and_(orders.c.tag == walk.tag, orders.c.record == walk.record)
                await self._tx.execute(update(orders).where(this).values(reached=last[1]))

    async def purge(self, before: int, limit: int) -> int:
        orders = self._tx.tables.tag_orders
        old = and_(orders.c.pending == 0, orders.c.at < before, orders.c.tag != _GATE)
        query = select(orders.c.tag).where(old).limit(limit).with_for_update(skip_locked=True)
        keys = [(tag,) for (tag,) in await self._tx.rows(query)]
        await self._tx.delete(orders, keys)
        return len(keys)
