"""Deletes timers that have long been over, with their tags, history and runs."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Delete, Update, case, delete, or_, select, update

from ...model.timers.record import decode_plain
from ..erasure import Erasure
from ..runs.rows import Runs
from ..statements import Query, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .counts import Counts
from .history import History
from .locked import note_addresses, write_locked
from .records import Records, is_newer
from .rows import Cursor, Lane, short_and_long, stored_row

#: In the index's order. A read of one lane runs on over any deleted rows that follow it.
_LANES = (Lane.DONE, Lane.FAILED, Lane.CANCELLED, Lane.UNSTARTED, Lane.FIRED)
#: The most runs that one transaction deletes.
BATCH_RUNS = 2000


@dataclass
class PurgeCursor:
    """How far a series of purges has come in each lane.

    InnoDB is slow to pass rows that another transaction has just deleted, so purges that overlap
    read one at a time, each from where the last one ended.
    """

    reached: dict[int, Cursor] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Purge:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def timers(self, before: int, limit: int, cursor: PurgeCursor) -> bool:
        """Delete some that have been over since `before`. Returns whether it found any."""
        reached = cursor.reached
        for lane in _LANES:
            async with cursor.lock:
                since, last = reached.get(lane, (0, 0))
                if since >= before:
                    continue
                old = await self._tx.rows(
                    _over, lane=lane, since=since, last=last, before=before, most=limit
                )
                reached[lane] = old[-1][:2] if len(old) == limit else (before, 0)
            if old:
                note_addresses(self._tx, old)
                deleted = await self._delete(lane, old, before)
                if deleted < len(old):  # Some were too long to read with the rest, or have runs.
                    reached[lane] = old[0][0], 0
                return True
        return False

    async def _delete(self, lane: Lane, old: Sequence[Any], before: int) -> int:
        """A timer comes with its key only if it has rows in other tables. Only then is it read."""
        tx = self._tx
        serials = [each[1] for each in old if each[2] is None]
        if len(serials) < len(old):
            stored, _ = await Records(tx).read_records([each[2] for each in old if each[2]])
            plains = {each[1]: decode_plain(each[4]) for each in stored}
            full = [key for key, plain in plains.items() if plain is None]
            if not await Erasure(tx).purge_runs(full, BATCH_RUNS):
                return 0
            # A cancel lets an attempt end, and its timer waits for that.
            running = await Runs(tx).open_runs([key.decode(errors="replace") for key in full])
            if waiting := {name.encode() for name in running}:
                await tx.post(_postpone, ids=waiting, until=before)
                stored = [each for each in stored if each[1] not in waiting]
                full = [key for key in full if key not in waiting]
            pairs = []
            for each in stored:
                if plain := plains[each[1]]:
                    tags = plain.tags
                else:
                    row = stored_row(*each)
                    tags = row.tags + row.former_tags
                pairs += [(tag.encode(), each[1]) for tag in tags]
            await tx.delete(tx.tables.tags, pairs)
            await History(tx).forget(full)
            long = [each[:1] for each in stored if short_and_long(each[4])[1]]
            await tx.delete(tx.tables.long_records, long)
            serials += [each[0] for each in stored]
        await write_locked(tx, _delete, serials)
        await Counts(tx).move({lane: -len(serials)})
        return len(serials)


def _delete(tables: Tables) -> Delete:
    return delete(tables.timers)


def _postpone(tables: Tables) -> Update:
    by_id = through(update(tables.timers), tables.timers, "id")
    return by_id.where(tables.timers.c.id.in_(slots("ids"))).values(at=slot("until"))


def _over(tables: Tables) -> Query:
    c = tables.timers.c
    key = case((or_(c.attached != 0, c.long_bytes.is_not(None)), c.id))
    return (
        through(select(c.at, c.serial, key, *tables.dialect.row_address()), tables.timers, "turn")
        .where(c.lane == slot("lane"), c.at < slot("before"), ~is_newer(tables.timers))
        .where(tables.dialect.is_after((c.at, c.serial), (slot("since"), slot("last"))))
        .order_by(c.at, c.serial)
        .limit(slot("most"))
        .with_for_update(skip_locked=True)
    )
