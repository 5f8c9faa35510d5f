"""Commands by tag: one row for each tag, which its timers obey as they are read.

A gate orders them against other work. Whoever adds timers to a tag or fires tagged timers holds
it shared; whoever writes an order holds it alone. So once an order is committed, no claim that
missed it is still open, and a walk over the tag finds every timer that has not seen it.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import structlog
from sqlalchemy import ColumnElement, Table, Update, and_, select, tuple_, update

from ..model.timers.record import NEWER_FORMATS, NewerRecord, decode_orders, encode_orders
from ..model.timers.tag_commands import TagCommands
from .statements import Query, slot, slots, through
from .tables import Tables
from .transaction import Transaction

log = structlog.get_logger()

#: No tag is empty, so that name is free: among the orders for the gate, and among the timers' tags
#: for those that a walk had to pass over.
_GATE = _STRAGGLERS = b""

#: A tag and a timer's id.
Pair = tuple[bytes, bytes]


class Walk(NamedTuple):
    """An order that is still being applied to the timers of its tag."""

    tag: bytes
    reached: bytes
    record: bytes


class Tags:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def pass_gate(self) -> None:
        await self._tx.rows(_pass_gate)

    async def close_gate(self) -> None:
        await self._tx.rows(_close_gate)

    async def read_orders(self, tags: Collection[str]) -> dict[str, TagCommands]:
        """Raises NewerRecord, since to pass over such an order could lose a cancel."""
        orders, newer = await self.readable_orders(tags)
        if newer:
            raise NewerRecord(f"a newer release stored a command for the tag {min(newer)!r}")
        return orders

    async def readable_orders(
        self, tags: Collection[str]
    ) -> tuple[dict[str, TagCommands], set[str]]:
        """The orders, and the tags whose orders a newer release wrote."""
        orders, newer = {}, set()
        keys = [tag.encode() for tag in tags]
        for key, record in await self._tx.rows(_orders, tags=keys) if keys else ():
            try:
                orders[key.decode()] = decode_orders(record)
            except NewerRecord:
                log.warning("tag left for a newer release", tag=key.decode())
                newer.add(key.decode())
            except ValueError as error:
                log.error("stored tag command cannot be read", tag=key.decode(), cause=str(error))
        return orders, newer

    async def in_use(self, tags: Collection[str]) -> set[str]:
        """Those that at least one timer has."""
        return {tag for tag in tags if await self._tx.rows(_any_timer, tag=tag.encode())}

    async def write_orders(self, orders: Mapping[str, TagCommands], now: int) -> None:
        """Store orders, and start their walks afresh. The gate must be closed."""
        rows = [(tag.encode(), 1, now, b"", encode_orders(o)) for tag, o in orders.items()]
        await self._tx.insert(
            self._tx.tables.tag_orders, rows, update=("pending", "at", "reached", "record")
        )

    async def is_walking(self) -> bool:
        """Whether a command by tag has yet to move some of its timers to their new lanes."""
        return bool(await self._tx.rows(_pending, most=1))

    async def next_to_walk(self, limit: int) -> tuple[list[Walk], list[Pair]]:
        """Pending walks, and up to `limit` of the (tag, id) pairs that they have yet to reach."""
        walks = [Walk(*row) for row in await self._tx.rows(_pending, most=limit)]
        walks = [walk for walk in walks if not walk.reached] or walks[:1]
        if not walks:
            return [], []
        tags = [walk.tag for walk in walks]
        return walks, list(
            await self._tx.rows(_ahead, tags=tags, after=walks[0].reached, most=limit)
        )

    async def advance(self, walks: list[Walk], last: Pair | None) -> None:
        """Record that the walks have covered all pairs up to `last`, or all if it is None."""
        finished = [(walk.tag, walk.record) for walk in walks if last is None or walk.tag < last[0]]
        if finished:
            await self._tx.post(_finish, tags=[tag for tag, _ in finished], walks=finished)
        for walk in walks:
            if last and walk.tag == last[0]:
                same = [(walk.tag, walk.record)]
                await self._tx.post(_reach, tags=[walk.tag], walks=same, id=last[1])

    async def stragglers(self, after: bytes, limit: int) -> list[bytes]:
        """Ids of timers that a walk could not change when it came to them."""
        found = await self._tx.rows(_ahead, tags=[_STRAGGLERS], after=after, most=limit)
        return [key for _, key in found]

    async def add_stragglers(self, keys: Collection[bytes]) -> None:
        rows = [(_STRAGGLERS, key, 1) for key in keys]
        await self._tx.insert(self._tx.tables.tags, rows, ignore=True)

    async def remove_stragglers(self, keys: Collection[bytes]) -> None:
        await self._tx.delete(self._tx.tables.tags, [(_STRAGGLERS, key) for key in keys])

    async def purge(self, before: int, limit: int) -> int:
        keys = await self._tx.rows(_old, before=before, most=limit)
        if keys and await self.stragglers(b"", 1):  # Any of these orders may be for one of them.
            return 0
        await self._tx.delete(self._tx.tables.tag_orders, keys)
        return len(keys)


def has_tag(tags: Table) -> ColumnElement[bool]:
    """For the rows of the timers that now have the tag in the slot `tag`."""
    return and_(tags.c.tag == slot("tag"), tags.c.former == 0)


def _close_gate(tables: Tables) -> Query:
    c = tables.tag_orders.c
    return through(select(c.pending).where(c.tag == _GATE), tables.tag_orders).with_for_update()


def _pass_gate(tables: Tables) -> Query:
    return _close_gate(tables).with_for_update(read=True)


def _orders(tables: Tables) -> Query:
    c = tables.tag_orders.c
    return select(c.tag, c.record).where(c.tag.in_(slots("tags")))


def _any_timer(tables: Tables) -> Query:
    return select(tables.tags.c.id).where(has_tag(tables.tags)).limit(1)


def _pending(tables: Tables) -> Query:
    c = tables.tag_orders.c
    query = select(c.tag, c.reached, c.record).where(c.pending == 1)
    query = query.where((c.record < NEWER_FORMATS[0]) | (c.record >= NEWER_FORMATS[1]))
    # Newest first, so that a small tag does not wait for the whole of a large one.
    return query.order_by(c.at.desc()).limit(slot("most"))


def _ahead(tables: Tables) -> Query:
    c = tables.tags.c
    query = select(c.tag, c.id).where(c.tag.in_(slots("tags")), c.id > slot("after"))
    return query.order_by(c.tag, c.id).limit(slot("most"))


def _walks(tables: Tables) -> Update:
    c = tables.tag_orders.c
    # Matching the record leaves alone an order that was replaced meanwhile.
    same = tuple_(c.tag, c.record).in_(slots("walks"))
    return update(tables.tag_orders).where(c.tag.in_(slots("tags")), same)


def _finish(tables: Tables) -> Update:
    return _walks(tables).values(pending=0)


def _reach(tables: Tables) -> Update:
    return _walks(tables).values(reached=slot("id"))


def _old(tables: Tables) -> Query:
    c = tables.tag_orders.c
    query = select(c.tag).where(c.pending == 0, c.at < slot("before"), c.tag != _GATE)
    return query.limit(slot("most")).with_for_update(skip_locked=True)
