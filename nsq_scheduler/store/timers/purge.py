"""Deletes timers that have long been over, with their tags and history."""

from collections.abc import Sequence

from sqlalchemy import Delete, case, or_, select

from ...model.timers.record import decode_plain
from ..statements import Query, delete_through_key, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .counts import Counts
from .history import History
from .records import Records, is_newer
from .rows import SHORT_BYTES, Lane, stored_row

_LANES = (Lane.FIRED, Lane.CANCELLED, Lane.DONE, Lane.FAILED, Lane.UNSTARTED)


class Purge:
    def __init__(self, tx: Transaction, history: History) -> None:
        self._tx = tx
        self._history = history

    async def timers(self, before: int, limit: int, reached: dict[int, int]) -> int:
        """Delete some that have been over since `before`. Returns how many.

        Give the same `reached`, at first empty, to each call of a series. It saves InnoDB from
        passing again over the rows just deleted.
        """
        for lane in _LANES:
            since = reached.get(lane, 0)
            if since >= before:
                continue
            old = await self._tx.rows(_over, lane=lane, since=since, before=before, most=limit)
            reached[lane] = old[-1][1] if old else before
            if old:
                deleted = await self._delete(lane, old)
                if deleted < len(old):  # Some were too long to read with the rest.
                    reached[lane] = old[0][1]
                return deleted
        return 0

    async def _delete(self, lane: Lane, old: Sequence[tuple[int, int, bytes | None]]) -> int:
        """A timer comes with its key only if it has rows in other tables. Only then is it read."""
        tx = self._tx
        serials = [serial for serial, _, key in old if key is None]
        if len(serials) < len(old):
            stored, _ = await Records(tx).read_records([key for _, _, key in old if key])
            pairs, full = [], []
            for each in stored:
                if plain := decode_plain(each[4]):
                    tags = plain.tags
                else:
                    row = stored_row(*each)
                    tags = row.tags + row.former_tags
                    full.append(row.key)
                pairs += [(tag.encode(), each[1]) for tag in tags]
            await tx.delete(tx.tables.tags, pairs)
            await self._history.forget(full)
            long = [each[:1] for each in stored if len(each[4]) > SHORT_BYTES]
            await tx.delete(tx.tables.long_records, long)
            serials += [each[0] for each in stored]
        await tx.post(_delete, serials=serials)
        await Counts(tx).move({lane: -len(serials)})
        return len(serials)


def _delete(tables: Tables) -> Delete:
    return delete_through_key(tables.timers).where(tables.timers.c.serial.in_(slots("serials")))


def _over(tables: Tables) -> Query:
    c = tables.timers.c
    key = case((or_(c.attached != 0, c.long_bytes.is_not(None)), c.id))
    return (
        through(select(c.serial, c.at, key), tables.timers, "turn")
        .where(c.lane == slot("lane"), c.at >= slot("since"), c.at < slot("before"))
        .where(~is_newer(tables.timers))
        .order_by(c.at, c.serial)
        .limit(slot("most"))
        .with_for_update(skip_locked=True)
    )
