"""Reads, locks and claims timers, as they stand once commands by tag are obeyed."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Table, and_, func, or_, select

from ...errors import Unavailable
from ...model.timers import tag_commands
from ...model.timers.record import NEWER_FORMATS, NewerRecord
from ...model.timers.timer import Timer
from ..statements import Query, slot, slots, through
from ..tables import Tables
from ..tags import Tags
from ..transaction import Transaction
from .rows import DUE, Cursor, Row, stored_row

log = structlog.get_logger()

#: About the most that one batch holds of long records. Timers past it wait for the next.
BATCH_BYTES = 4 * 1024 * 1024

#: A serial, a key, a lane, a time and the short record.
_Found = Sequence[tuple[int, bytes, int, int, bytes]]


class TimerReads:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def lock(
        self, ids: Iterable[str], skip_held: bool = False, likely_new: Collection[str] = ()
    ) -> dict[str, Row]:
        """Lock timers, in key order. An unknown id gets a blank row; see also `read`.

        Those that a newer release wrote are left out, as are, if `skip_held`, those that another
        transaction holds. `likely_new` only makes it faster.
        """
        keys = {name: name.encode() for name in ids}
        if not skip_held:
            found = await self._select(_lock, keys.values())
            stored = {each[1] for each in found}
        else:
            # A held row and a missing one look the same to a lock that skips.
            doubtful = {keys[name] for name in likely_new}
            stored = await self._existing(doubtful)
            wanted = set(keys.values()) - doubtful
            found = await self._select(_lock_unheld, wanted | stored)
            locked = {each[1] for each in found}
            stored |= locked | await self._existing(wanted - locked)
        rows, newer = await self._rows(found, keys.values(), gated=False)
        if newer:
            log.warning("timers left for a newer release", count=len(newer), id=newer[0])
        return _by_id(keys, rows, stored)

    async def read(self, ids: Iterable[str], gated: bool = False) -> dict[str, Row]:
        """Rows in the order of `ids`. Past BATCH_BYTES some are left out, but never the first.

        If `gated`, no command for their tags can commit before this transaction ends, and those
        that a newer release wrote are left out. Otherwise they raise Unavailable.
        """
        keys = {name: name.encode() for name in ids}
        found = await self._select(_read, keys.values())
        rows, newer = await self._rows(found, keys.values(), gated)
        if newer and not gated:
            raise Unavailable(f"a newer release stored the timer {newer[0]!r}; upgrade this node")
        return _by_id(keys, rows, {each[1] for each in found})

    async def claim(self, after: Cursor, until: int, limit: int) -> tuple[list[Row], Cursor | None]:
        """Lock timers due by `until` that no one else holds.

        If there may be more, it also says where to go on. That is past the large timers that did
        not fit, so that they keep no small one waiting.

        It begins `after` a turn, because InnoDB is slow to pass the rows just moved.
        """
        since, last = after
        due = await self._tx.rows(_claim, since=since, last=last, until=until, most=limit)
        found = [(serial, key, DUE, at, record) for at, serial, key, record in due]
        rows, newer = await self._rows(found, (each[2] for each in due), gated=True)
        more = len(due) == limit or len(rows) + len(newer) < len(due)
        return rows, due[-1][:2] if more else None

    async def due_ids(self, after: Cursor, until: int, limit: int) -> dict[Cursor, str]:
        """The ids that `claim` would look at, by turn. It takes no lock."""
        since, last = after
        due = await self._tx.rows(_due_ids, since=since, last=last, until=until, most=limit)
        return {(at, serial): key.decode() for at, serial, key in due}

    async def claim_ids(self, ids: Iterable[str]) -> list[Row]:
        """Like `claim`, for those of these timers that have something to fire, now or later."""
        keys = [name.encode() for name in ids]
        found = [each for each in await self._select(_lock_unheld, keys) if each[2] == DUE]
        rows, _ = await self._rows(found, keys, gated=True)
        return sorted(rows, key=lambda row: (row.at, row.serial))

    async def earliest_due(self, since: int = 0) -> int | None:
        return next((at for (at,) in await self._tx.rows(_earliest_due, since=since)), None)

    async def overdue_and_newer(self, now: int) -> list[str]:
        """Some of the timers that are due, and that only a newer release can fire."""
        return [key.decode() for (key,) in await self._tx.rows(_overdue_and_newer, until=now)]

    async def _select(self, statement: Any, keys: Collection[bytes]) -> _Found:
        return await self._tx.rows(statement, ids=sorted(keys)) if keys else ()

    async def _existing(self, keys: Collection[bytes]) -> set[bytes]:
        return {key for (key,) in await self._tx.rows(_existing, ids=keys)} if keys else set()

    async def _rows(
        self, found: _Found, in_turn: Iterable[bytes], gated: bool
    ) -> tuple[list[Row], list[str]]:
        """The rows that fit in a batch, and the ids of those that need a newer release."""
        if stubs := {key: serial for serial, key, _, _, record in found if len(record) == 1}:
            long = await self._long_records([stubs[key] for key in in_turn if key in stubs])
            found = [each for each in found if each[1] not in stubs or each[0] in long]
            found = [(n, key, lane, at, long.get(n, stub)) for n, key, lane, at, stub in found]
        rows, newer = [], []
        for serial, key, lane, at, record in found:
            try:
                rows.append(stored_row(serial, key, lane, at, record))
            except NewerRecord:
                newer.append(key.decode())
        if unknowable := await self._obey_tags(rows, gated):
            rows = [row for row in rows if row.timer.id not in unknowable]
        return rows, [*newer, *unknowable]

    async def _long_records(self, serials: Sequence[int]) -> dict[int, bytes]:
        """The first of them, as many as fit in a batch."""
        sizes = dict(await self._tx.rows(_long_sizes, serials=serials))
        chosen, total = [], 0
        for serial in serials:
            chosen.append(serial)
            if (total := total + sizes.get(serial, 0)) > BATCH_BYTES:
                break
        return dict(await self._tx.rows(_long_records, serials=chosen))

    async def _obey_tags(self, rows: Collection[Row], gated: bool) -> set[str]:
        """Commands by tag take effect as timers are read, however far the walk over the tag is.

        Returns the ids of the timers for whose tags a newer release has stored a command.
        """
        tagged = [(row, row.timer.tags_at_stake()) for row in rows if row.tags or row.former_tags]
        names = {tag for _, tags in tagged for tag in tags}
        if not names:
            return set()
        if gated:
            await Tags(self._tx).pass_gate()
        orders, newer = await Tags(self._tx).readable_orders(names)
        if orders:
            for row, tags in tagged:
                if not orders.keys().isdisjoint(tags):
                    tag_commands.obey(row.timer, orders)
                    row.obeyed = True
        return {row.timer.id for row, tags in tagged if newer and not newer.isdisjoint(tags)}


def _by_id(keys: dict[str, bytes], rows: list[Row], stored: set[bytes]) -> dict[str, Row]:
    """In the order of `keys`: the rows, and a blank one for each key that is not stored."""
    by_key = {row.key: row for row in rows}
    return {
        name: by_key.get(key) or Row(Timer(name), key)
        for name, key in keys.items()
        if key not in stored or key in by_key
    }


def is_newer(timers: Table) -> ColumnElement[bool]:
    """Whether a later release wrote the record, by its first byte."""
    first, beyond = NEWER_FORMATS
    return and_(timers.c.short_record >= first, timers.c.short_record < beyond)


def _by_key(tables: Tables, *columns: Any) -> Query:
    timers = tables.timers
    return through(select(*columns).where(timers.c.id.in_(slots("ids"))), timers, "id")


def _existing(tables: Tables) -> Query:
    return _by_key(tables, tables.timers.c.id)


def _read(tables: Tables) -> Query:
    c = tables.timers.c
    return _by_key(tables, c.serial, c.id, c.lane, c.at, c.short_record)


def _lock(tables: Tables) -> Query:
    return _read(tables).with_for_update()


def _lock_unheld(tables: Tables) -> Query:
    return _read(tables).with_for_update(skip_locked=True)


def _by_serial(tables: Tables, value: Any) -> Query:
    serial = tables.timers.c.serial
    return through(select(serial, value).where(serial.in_(slots("serials"))), tables.timers)


def _long_sizes(tables: Tables) -> Query:
    return _by_serial(tables, tables.timers.c.long_bytes)


def _long_records(tables: Tables) -> Query:
    c, long = tables.timers.c, tables.long_records
    query = _by_serial(tables, func.coalesce(long.c.record, c.short_record))
    return query.outerjoin_from(tables.timers, long, long.c.serial == c.serial)


def _due(tables: Tables, *columns: Any) -> Query:
    c = tables.timers.c
    return through(
        select(*columns).where(c.lane == DUE).order_by(c.at, c.serial), tables.timers, "turn"
    )


def _due_next(tables: Tables, *columns: Any) -> Query:
    c, since = tables.timers.c, slot("since")
    return (
        _due(tables, *columns)
        # Not BETWEEN: with equal ends MariaDB sorts, and so locks every row that is due.
        .where(c.at >= since, c.at < slot("until") + 1, ~is_newer(tables.timers))
        .where(or_(c.at > since, and_(c.at == since, c.serial > slot("last"))))
        .limit(slot("most"))
    )


def _claim(tables: Tables) -> Query:
    c = tables.timers.c
    return _due_next(tables, c.at, c.serial, c.id, c.short_record).with_for_update(skip_locked=True)


def _due_ids(tables: Tables) -> Query:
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
