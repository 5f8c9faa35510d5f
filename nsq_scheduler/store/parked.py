"""Commands that were accepted and could not be applied yet. Their timers wait for them."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import msgspec
from msgspec import Struct
from sqlalchemy import Update, func, select, update

from ..model.commands.request import Request
from ..model.ordering.instruction import Author
from ..model.ordering.stamp import Stamp
from ..model.timers.timer import Timer
from .statements import Query, slot, slots, through
from .tables import Tables
from .transaction import Transaction

_TAKE_ROWS = 200
_TAKE_BYTES = 4 * 1024 * 1024


class ParkedCommand(Struct):
    text: bytes
    stamp: Stamp
    sender: Author


read_command = msgspec.msgpack.Decoder(ParkedCommand).decode


def _earliest(t: Tables) -> Query:
    return select(func.min(t.parked.c.at))


def _any(t: Tables) -> Query:
    return select(t.parked.c.id).limit(1)


def _subjects(t: Tables) -> Query:
    c = t.parked.c
    return select(c.subject, c.by_tag).where(c.subject.in_(slots("names"))).distinct()


def _due(t: Tables) -> Query:
    c = t.parked.c
    due = select(c.id, func.length(c.record)).where(c.at <= slot("now")).order_by(c.at, c.id)
    return through(due.limit(_TAKE_ROWS), t.parked, "at").with_for_update(skip_locked=True)


def _records(t: Tables) -> Query:
    c = t.parked.c
    return select(c.id, c.record).where(c.id.in_(slots("ids"))).order_by(c.id)


def _postpone(t: Tables) -> Update:
    return update(t.parked).where(t.parked.c.id.in_(slots("ids"))).values(at=slot("until"))


class Parked:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, requests: Sequence[Request], now: int) -> None:
        rows = [
            (
                (r.id or r.tag).encode(),
                int(not r.id),
                now,
                msgspec.msgpack.encode(ParkedCommand(r.text, r.stamp, r.sender)),
            )
            for r in requests
        ]
        columns = ("subject", "by_tag", "at", "record")
        await self._tx.insert(self._tx.tables.parked, rows, columns=columns)

    async def earliest(self) -> int | None:
        """When one is next to be tried."""
        [(at,)] = await self._tx.rows(_earliest)
        return None if at is None else int(at)

    async def prefetch_any(self) -> list[object]:
        """Not empty if a command is parked. See `Transaction.prefetch`."""
        return await self._tx.prefetch(_any)

    async def holding_back(self, timers: Collection[Timer]) -> set[str]:
        """The ids of those that must neither fire nor begin a run."""
        if not timers or not await self._tx.rows(_any):
            return set()
        tags_of = {timer.id: timer.tags + timer.former_tags() for timer in timers}
        names = {name.encode() for name in chain(tags_of, *tags_of.values())}
        found = await self._tx.rows(_subjects, names=names)
        ids = {subject.decode() for subject, by_tag in found if not by_tag}
        tags = {subject.decode() for subject, by_tag in found if by_tag}
        return {name for name, own in tags_of.items() if name in ids or not tags.isdisjoint(own)}

    async def lease(self, now: int, until: int) -> Mapping[int, bytes]:
        """Some whose time has come, by serial. No other node tries them before `until`."""
        serials, total = [], 0
        for serial, size in await self._tx.rows(_due, now=now):
            if total < _TAKE_BYTES:
                serials.append(serial)
                total += size
        await self.postpone(serials, until)
        return dict(await self._tx.rows(_records, ids=serials))

    async def postpone(self, serials: Collection[int], until: int) -> None:
        await self._tx.post(_postpone, ids=serials, until=until)

    async def remove(self, serials: Collection[int]) -> None:
        await self._tx.delete(self._tx.tables.parked, [(serial,) for serial in serials])
