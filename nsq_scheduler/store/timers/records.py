"""Finds and locks timers' rows, and returns their records as bytes."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, select

from ...model.timers.record import NEWER_FORMATS, TAIL_MARK
from ..statements import Query, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .locked import note_addresses
from .rows import DUE, Cursor, Stored

#: About the most that one batch reads of long records. Timers past it wait for the next batch.
BATCH_BYTES = 4 * 1024 * 1024
#: The second byte of a short record that is not the whole.
_HAS_LONG_PART = (b"", TAIL_MARK)


class Records:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def read_records(
        self, keys: Collection[bytes], lock: bool = False
    ) -> tuple[list[Stored], set[bytes]]:
        """Those that exist, and the keys that did not fit in the batch. The first always fits."""
        found = await self._tx.rows(_lock if lock else _read, ids=sorted(keys)) if keys else ()
        return await self._with_long_records(found, keys)

    async def try_lock(
        self, keys: Collection[bytes], to_insert: Collection[bytes] = ()
    ) -> tuple[list[Stored], set[bytes]]:
        """Like `read_records`, but a row that another transaction holds is left out as well.

        It takes a second query to tell a held row from a missing one. Keys in `to_insert` are
        spared that, because their insert will fail if the row exists.
        """
        if not keys:
            return [], set()
        found = await self._tx.rows(_try_lock, ids=sorted(keys))
        stored, left_out = await self._with_long_records(found, keys)
        if len(found) < len(keys):
            unsure = set(keys).difference([each[1] for each in found], to_insert)
            if unsure:
                left_out.update([key for (key,) in await self._tx.rows(_existing, ids=unsure)])
        return stored, left_out

    async def claim(
        self, after: Cursor, until: int, limit: int
    ) -> tuple[list[Stored], Cursor | None]:
        """Lock timers due by `until` that no one else holds. If there may be more, say where.

        That place is past the large timers that did not fit, so they keep no small one waiting.
        A claim begins `after` a cursor because InnoDB is slow to pass the rows just moved.
        """
        since, last = after
        due = await self._tx.rows(_claim, since=since, last=last, until=until, most=limit)
        note_addresses(self._tx, due)
        found = [(each[1], each[2], DUE, each[0], each[3]) for each in due]
        stored, left_out = await self._with_long_records(found, (each[2] for each in due))
        return stored, due[-1][:2] if left_out or len(due) == limit else None

    async def due_keys(self, after: Cursor, until: int, limit: int) -> dict[Cursor, bytes]:
        """The keys that `claim` would look at. It takes no lock."""
        since, last = after
        due = await self._tx.rows(_due_keys, since=since, last=last, until=until, most=limit)
        return {(at, serial): key for at, serial, key in due}

    async def claim_keys(self, keys: Collection[bytes]) -> list[Stored]:
        """Like `claim`, for those of these timers that have something to fire, now or later."""
        stored, _ = await self.try_lock(keys)
        return sorted([each for each in stored if each[2] == DUE], key=lambda each: each[3])

    async def earliest_due(self) -> int | None:
        return next((at for (at,) in await self._tx.rows(_earliest_due, since=0)), None)

    async def prefetch_earliest_due(self, since: int) -> list[tuple[int]]:
        """See `Transaction.prefetch`."""
        return await self._tx.prefetch(_earliest_due, since=since)

    async def overdue_and_newer(self, now: int) -> list[str]:
        """Some of the timers that are due, and that only a newer release can fire."""
        return [key.decode() for (key,) in await self._tx.rows(_overdue_and_newer, until=now)]

    async def _with_long_records(
        self, found: Sequence[Stored], keys: Iterable[bytes]
    ) -> tuple[list[Stored], set[bytes]]:
        """Reads as many long records as fit, in the order of `keys`. Returns the other keys too."""
        serials = {each[1]: each[0] for each in found if each[4][1:2] in _HAS_LONG_PART}
        if not serials:
            return list(found), set()
        sizes = dict(await self._tx.rows(_long_sizes, serials=serials.values()))
        chosen, total = [], 0
        for serial in [serials[key] for key in keys if key in serials]:
            chosen.append(serial)
            if (total := total + (sizes.get(serial) or 0)) > BATCH_BYTES:
                break
        # Both parts in one read, since without a lock the timer may have changed.
        long = {
            serial: (short if rest is None or len(short) > 1 else b"") + (rest or b"")
            for serial, short, rest in await self._tx.rows(_long_records, serials=chosen)
        }
        left_out = {key for key, serial in serials.items() if serial not in long}
        return [
            (serial, key, lane, at, long.get(serial, record))
            for serial, key, lane, at, record in found
            if key not in left_out
        ], left_out


def is_newer(timers: Table) -> ColumnElement[bool]:
    """Whether a later release wrote the record, by its first byte."""
    first, beyond = NEWER_FORMATS
    return and_(timers.c.short_record >= first, timers.c.short_record < beyond)


def by_key(tables: Tables, *columns: Any) -> Query:
    timers = tables.timers
    return through(select(*columns).where(timers.c.id.in_(slots("ids"))), timers, "id")


def _existing(tables: Tables) -> Query:
    return by_key(tables, tables.timers.c.id)


def _read(tables: Tables) -> Query:
    c = tables.timers.c
    return by_key(tables, c.serial, c.id, c.lane, c.at, c.short_record)


def _lock(tables: Tables) -> Query:
    return _read(tables).with_for_update()


def _try_lock(tables: Tables) -> Query:
    return _read(tables).with_for_update(skip_locked=True)


def _by_serial(tables: Tables, *values: Any) -> Query:
    serial = tables.timers.c.serial
    return through(select(serial, *values).where(serial.in_(slots("serials"))), tables.timers)


def _long_sizes(tables: Tables) -> Query:
    return _by_serial(tables, tables.timers.c.long_bytes)


def _long_records(tables: Tables) -> Query:
    c, long = tables.timers.c, tables.long_records
    query = _by_serial(tables, c.short_record, long.c.record)
    return query.outerjoin_from(tables.timers, long, long.c.serial == c.serial)


def _due(tables: Tables, *columns: Any) -> Query:
    c = tables.timers.c
    return through(
        select(*columns).where(c.lane == DUE).order_by(c.at, c.serial), tables.timers, "turn"
    )


def _due_next(tables: Tables, *columns: Any) -> Query:
    c = tables.timers.c
    return (
        _due(tables, *columns)
        # Not BETWEEN: with equal ends MariaDB sorts, and so locks every row that is due.
        .where(c.at < slot("until") + 1, ~is_newer(tables.timers))
        .where(tables.dialect.is_after((c.at, c.serial), (slot("since"), slot("last"))))
        .limit(slot("most"))
    )


def _claim(tables: Tables) -> Query:
    c = tables.timers.c
    columns = c.at, c.serial, c.id, c.short_record, *tables.dialect.row_address()
    return _due_next(tables, *columns).with_for_update(skip_locked=True)


def _due_keys(tables: Tables) -> Query:
    c = tables.timers.c
    return _due_next(tables, c.at, c.serial, c.id)


def _earliest_due(tables: Tables) -> Query:
    c = tables.timers.c
    return _due(tables, c.at).where(c.at >= slot("since"), ~is_newer(tables.timers)).limit(1)


def _overdue_and_newer(tables: Tables) -> Query:
    c = tables.timers.c
    newer = is_newer(tables.timers).label("newer")
    first = _due(tables, c.id, newer).where(c.at <= slot("until")).limit(100).subquery()
    return select(first.c.id).where(first.c.newer)
