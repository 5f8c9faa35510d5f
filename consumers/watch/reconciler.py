"""Compares rows with their marks: fires the dates that have come, and removes stale marks."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import msgspec

from ...engine.committer import TimerTransaction
from ...engine.consumer import Host
from ...engine.threads import off_loop
from ...store.watch.column import Cell, Rows, WatchedColumn
from .dates import Dates
from .skipped import SkippedRows, Values
from .watch import DueRow, Watch

#: If the store keeps a fire waiting for longer, the row is read again.
FRESH_FOR_SECONDS = 0.5

_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.decode


class _Outdated(Exception):
    """The rows or the marks may have changed since they were read."""


class Reconciler:
    def __init__(
        self,
        host: Host,
        watch: Watch,
        marks_id: int,
        column: WatchedColumn,
        dates: Dates,
        on_future_date: Callable[[int, Cell], None],
    ) -> None:
        """`on_future_date` gets the due time and the key of each row that is not due yet."""
        self._host = host
        self._watch = watch
        self._on_future_date = on_future_date
        self.marks_id = marks_id
        self.column = column
        self.dates = dates
        self.skipped = SkippedRows(watch.source, column, dates)

    async def due_rows(self, rows: Rows, use_marks: bool) -> list[DueRow]:
        """The rows that would fire. Changes nothing."""
        values = self.skipped.by_key(rows)
        marks = (await self._read_marks(values))[1] if values and use_marks else {}
        return self._compare(values, marks)[0]

    async def reconcile_rows(self, rows: Rows) -> int:
        """Reconcile those of the rows that differ from their marks. Returns how many changed."""
        if not (values := self.skipped.by_key(rows)):
            return 0
        due, stale = self._compare(values, (await self._read_marks(values))[1])
        return await self.reconcile([*(row.key for row in due), *map(_unpack, stale)])

    async def reconcile_marks(self, cursor: bytes, limit: int) -> tuple[bytes, int]:
        """Reconcile the next marked rows. Returns the next cursor, and how many marks changed."""
        marks = await self._host.store.transact(
            lambda session: session.marks.page(self.marks_id, cursor, limit)
        )
        changed = await self.reconcile(list(map(_unpack, marks)))
        return max(marks) if len(marks) == limit else b"", changed

    async def reconcile(self, keys: Sequence[Cell]) -> int:
        """Read these rows now, and act on what they say. Returns how many marks changed."""
        while keys:
            with suppress(_Outdated):
                return await self._try_to_reconcile(keys)
        return 0

    async def _try_to_reconcile(self, keys: Sequence[Cell]) -> int:
        packed_keys = dict.fromkeys(map(_pack, keys))
        # Marks first: rows that were read before the marks could undo another node's work.
        version, marks = await self._read_marks(packed_keys)
        wanted, others = await off_loop(self.column.by_key, keys)
        read_at, found = time.monotonic(), self.skipped.by_key(wanted)
        # A row that does not meet `where` keeps its mark, or it would fire again once it does.
        for key in {_pack(key) for key, _ in others} - found.keys():
            packed_keys.pop(key, None)
        due, stale = self._compare({key: found.get(key) for key in packed_keys}, marks)
        fired = {_pack(row.key): _pack(row.stored) for row in due}

        async def commit(tx: TimerTransaction) -> None:
            written = await tx.session.marks.write(self.marks_id, version, fired, stale)
            if not written or time.monotonic() - read_at > FRESH_FOR_SECONDS:
                raise _Outdated
            if due:
                await self._watch.fire(self._host, tx, due)
                await self._add_to_recent(tx, due)

        if due or stale:
            await asyncio.shield(self._host.committer.commit(commit))
        return len(due) + len(stale)

    async def _add_to_recent(self, tx: TimerTransaction, rows: Sequence[DueRow]) -> None:
        now, offset = self._host.clock.now(), self._watch.rules.offset
        fires = [(row.key, row.due - offset, row.due, now) for row in rows]
        await tx.session.marks.add_recent(self.marks_id, fires)

    async def _read_marks(self, keys: Collection[bytes]) -> tuple[int, dict[bytes, bytes]]:
        return await self._host.store.transact(
            lambda session: session.marks.read(self.marks_id, keys)
        )

    def _compare(
        self, values: Values, marks: dict[bytes, bytes]
    ) -> tuple[list[DueRow], list[bytes]]:
        """The rows to fire, oldest first, and the keys whose marks no longer apply."""
        now = self._host.clock.now()
        due_rows, stale = [], []
        for packed, value in values.items():
            mark = marks.get(packed)
            if mark == _pack(value):
                continue
            key, due = _unpack(packed), self.dates.due_or_none(value)
            if mark and due is not None and due == self.dates.due_or_none(_unpack(mark)):
                continue  # The same date, written another way.
            if due is not None and value is not None and due <= now:
                due_rows.append(DueRow(due, key, value))
                continue
            if mark:
                stale.append(packed)
            if due is not None:
                self._on_future_date(due, key)
        return sorted(due_rows, key=lambda row: row.due), stale
