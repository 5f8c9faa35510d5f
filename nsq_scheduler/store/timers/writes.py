"""Writes timers of both forms, and keeps their tags, history and counts in step with them."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, repeat
from typing import Any

from sqlalchemy import Update, update

from ...model.timers.plain import Plain
from ...model.timers.record import TAIL_BYTES, encode, encode_plain, rewrite_plain
from ...model.timers.timer import Timer
from ..runs.rows import Runs
from ..statements import Cells, Query, slot
from ..tables import Tables
from .counts import Counts
from .history import CHUNK_ENTRIES, History
from .locked import write_locked
from .reads import TimerReads
from .records import by_key
from .rows import CANCELLED, DUE, FIRED, NO_LANE, PlainRow, Row, Stored, place, short_and_long

#: A row names only as many of these as it needs. The rest take their defaults.
_COLUMNS = ("serial", "id", "lane", "at", "short_record", "attached", "long_bytes")
#: From a random point, so that nodes need not agree. A clash fails the insert, which is retried.
_serials = count(secrets.randbits(62))


class _Changes:
    """What saving some full timers changes besides their own rows."""

    def __init__(self) -> None:
        self.tagged: list[Cells] = []
        self.untagged: list[Cells] = []
        #: How many timers each lane gains or loses.
        self.lanes: Counter[int] = Counter()
        #: Timers whose waiting runs are called off.
        self.cancelled: list[Timer] = []

    def note(self, row: Row, lane: int) -> None:
        """Compare the timer with what is stored for it, and bring `row` up to date."""
        timer, key = row.timer, row.key
        tags, former = timer.tags, timer.former_tags()
        if tags != row.tags or former != row.former_tags:
            had = row.tags + row.former_tags
            self.untagged += [(tag.encode(), key) for tag in had if tag not in tags + former]
            self.tagged += [(tag.encode(), key, 0) for tag in tags if tag not in row.tags]
            self.tagged += [(tag.encode(), key, 1) for tag in former if tag not in row.former_tags]
            row.tags, row.former_tags = tags, former
        if timer.work.generation != row.generation:
            self.cancelled.append(timer)
            row.generation = timer.work.generation
        if lane != row.lane:
            self.lanes[row.lane] -= 1
            self.lanes[lane] += 1


class Timers(TimerReads):
    async def add_plain(self, starts: Mapping[str, Plain]) -> int:
        """Insert timers by id, which fails if one exists. Returns when the first is due."""
        plains, keys = starts.values(), list(map(str.encode, starts))
        due_times = list(map(Plain.fires_at, plains))
        columns: list[Any] = [_serials, keys, repeat(DUE), due_times, map(encode_plain, plains)]
        pairs = [(tag.encode(), name.encode(), 0) for name, p in starts.items() for tag in p.tags]
        if pairs:
            columns.append([1 if plain.tags else 0 for plain in plains])
        await self._insert(list(zip(*columns, strict=False)))
        await self._tx.insert(self._tx.tables.tags, pairs, update=("former",))
        await Counts(self._tx).move({DUE: len(keys)})
        return min(due_times)

    async def save_plain(self, rows: Sequence[PlainRow]) -> int | None:
        """Write timers that have been reset or cancelled. Returns when the first is due."""
        cells: list[Cells] = []
        due_times = []
        for row in rows:
            plain, (serial, key, _, _, old) = row.plain, row.stored
            if plain.cancel:
                lane, at = CANCELLED, plain.cancel[0].received
            else:
                lane, at = DUE, plain.fires_at()
                due_times.append(at)
            cells.append((serial, key, lane, at, rewrite_plain(plain, old), 1 if plain.tags else 0))
        await self._update(cells, _long_parts(row.stored for row in rows))
        cancelled = len(rows) - len(due_times)
        await Counts(self._tx).move({DUE: -cancelled, CANCELLED: cancelled})
        return min(due_times, default=None)

    async def mark_fired(self, rows: Sequence[PlainRow], now: int) -> None:
        """Only the lane changes. Reading the timer later replays the fire."""
        await write_locked(self._tx, _mark_fired, [row.stored[0] for row in rows], at=now)
        await Counts(self._tx).move({DUE: -len(rows), FIRED: len(rows)})

    async def save(self, rows: Iterable[Row], statement_rows: int = 10_000) -> int | None:
        """Write what has changed in these locked rows. Returns when the first is due."""
        tx, changes, older = self._tx, _Changes(), History(self._tx)
        new: list[Cells] = []
        changed: list[Cells] = []
        before: list[Stored] = []
        due_times = []
        for row in rows:
            timer, old = row.timer, row.record
            lane, at = place(timer)
            if lane == NO_LANE:
                continue
            if lane == DUE:
                due_times.append(at)
            changes.note(row, lane)
            history = timer.history
            if len(history.fires) > CHUNK_ENTRIES or len(history.commands) > CHUNK_ENTRIES:
                older.file(row.key, history)
            # A record that cannot be read stays as it is, for someone to look at.
            record = old if timer.definition is None and timer.ending and old else encode(timer)
            if record == old and lane == row.lane and at == row.at:
                continue
            if old is None:
                row.serial = next(_serials)
            else:
                before.append((row.serial, row.key, row.lane, row.at, old))
            row.lane, row.at, row.record = lane, at, record
            attached = row.tags or row.former_tags or timer.has_filed_history_or_runs()
            cells = (row.serial, row.key, lane, at, record, 1 if attached else 0)
            (new if old is None else changed).append(cells)
        await self._insert(new)
        await self._update(changed, _long_parts(before), statement_rows)
        await tx.delete(tx.tables.tags, changes.untagged)
        await tx.insert(tx.tables.tags, changes.tagged, update=("former",))
        await older.save()
        await Counts(tx).move(changes.lanes)
        await Runs(tx).cancel_waiting(changes.cancelled)
        return min(due_times, default=None)

    async def postpone(self, key: bytes, until: int) -> None:
        """Keep a due timer from being claimed before then, without reading its record."""
        await self._tx.post(_postpone, key=key, until=until)

    async def _insert(self, rows: list[Any]) -> None:
        """Nothing can lock a missing row, so this fails if another transaction has the same id.

        It fails at once, because every timer would wait with it.
        """
        if not rows:
            return
        tx = self._tx
        await tx.dialect.check_new(len(rows), lambda: tx.rows(_lock_now, ids=[r[1] for r in rows]))
        await self._write(rows, {}, prefix=tx.dialect.insert_without_waiting)

    async def _update(
        self, rows: list[Cells], old_long: dict[int, bytes], statement_rows: int = 10_000
    ) -> None:
        for start in range(0, len(rows), statement_rows):
            await self._write(rows[start : start + statement_rows], old_long, update=_COLUMNS[2:])

    async def _write(self, rows: list[Any], old_long: dict[int, bytes], **options: Any) -> None:
        """Each row has the same first five or six of `_COLUMNS`."""
        tx, tables, long = self._tx, self._tx.tables, _long_parts(rows)
        if old_long:
            gone = [row[:1] for row in rows if row[0] in old_long and row[0] not in long]
            await tx.delete(tables.long_records, gone)
        if long:
            stubs = [
                (*r[:4], short_and_long(r[4])[0], sum(r[5:]), len(r[4]))
                for r in rows
                if r[0] in long
            ]
            await tx.insert(tables.timers, stubs, columns=_COLUMNS, **options)
            changed = [each for each in long.items() if each[1] != old_long.get(each[0])]
            await tx.insert(tables.long_records, changed, update=("record",))
            rows = [row for row in rows if row[0] not in long]
        if rows:
            columns = _COLUMNS[: len(rows[0])]
            await tx.insert(tables.timers, rows, columns=columns, **options)


def _long_parts(rows: Iterable[Any]) -> dict[int, bytes]:
    """By serial, for those rows whose records have one."""
    large = [row for row in rows if len(row[4]) > TAIL_BYTES]
    return {row[0]: long for row in large if (long := short_and_long(row[4])[1])}


def _lock_now(tables: Tables) -> Query:
    # Asked only for indexed columns, MySQL would scan a small table, and fail on any held row.
    return by_key(tables, tables.timers.c.attached).with_for_update(nowait=True)


def _mark_fired(tables: Tables) -> Update:
    return update(tables.timers).values(lane=FIRED, at=slot("at"))


def _postpone(tables: Tables) -> Update:
    c, until = tables.timers.c, slot("until")
    return (
        update(tables.timers)
        .where(c.id == slot("key"), c.lane == DUE, c.at < until)
        .values(at=until)
    )
