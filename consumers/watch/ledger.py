"""Compares rows with their marks: fires the dates that have come, forgets those that went."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from ...engine.committer import TimerTransaction
from ...engine.consumer import Host
from ...engine.threads import off_loop
from ...store.watch import marks as watch_marks
from ...store.watch.column import Cell, Rows, WatchedColumn
from .dates import Dates
from .subject import Arrival, Subject, show_key

log = structlog.get_logger()

#: If the store keeps a fire waiting for longer, the row is read again.
FRESH_FOR_SECONDS = 0.5
#: The most rows of one column that are named in the log for holding junk.
MAX_COMPLAINTS = 20
#: How many of a column's latest fires are kept for people to see.
RECENT_FIRES = 20

_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.decode

#: Values by packed key. None stands for a cleared date and for a row that is gone.
Values = dict[bytes, Cell | None]


#: A row's key, its date, when that was due and when it fired.
Fired = tuple[Any, int, int, int]


def read_recent(record: bytes | None) -> list[Fired]:
    """Oldest first."""
    return _unpack(record, type=list[Fired]) if record else []


class _Outdated(Exception):
    """What was read may no longer hold."""


class Ledger:
    def __init__(
        self,
        host: Host,
        subject: Subject,
        memory: int,
        column: WatchedColumn,
        dates: Dates,
        expect: Callable[[int, Cell], None],
    ) -> None:
        self._host = host
        self._subject = subject
        self._id = memory
        self._column = column
        self._dates = dates
        #: Told of each date that is still to come.
        self._expect = expect
        #: Why rows were skipped, by key.
        self.complaints: dict[Cell, str] = {}
        self._logged: set[Cell] = set()

    async def review(self, rows: Rows) -> int:
        """Deal with rows that were read a moment ago. Returns how many marks changed."""
        arrivals, over = await self.foresee(rows)
        return await self.settle([*(arrival.key for arrival in arrivals), *map(_unpack, over)])

    async def foresee(self, rows: Rows, remember: bool = True) -> tuple[list[Arrival], list[bytes]]:
        """What `review` would fire and forget."""
        values = self._by_key(rows)
        marks = (await self._read_marks(values))[1] if values and remember else {}
        return self._compare(values, marks)

    async def review_complaints(self) -> None:
        """Drop those whose rows have been put right, or have gone."""
        if self.complaints:
            rows, _ = await off_loop(self._column.by_key, list(self.complaints))
            self.complaints.clear()
            for packed, value in self._by_key(rows).items():
                self._due(_unpack(packed), value)

    async def review_marks(self, after: bytes, limit: int) -> tuple[bytes, int]:
        """Check the next marks against their rows. Returns where to go on, and how many changed."""
        marks = await self._host.store.transact(
            lambda session: session.marks.page(self._id, after, limit)
        )
        changed = await self.settle(list(map(_unpack, marks)))
        return max(marks) if len(marks) == limit else b"", changed

    async def settle(self, keys: Sequence[Cell]) -> int:
        """Read these rows now, and act on what they say. Returns how many marks changed."""
        while keys:
            with suppress(_Outdated):
                return await self._settle(keys)
        return 0

    async def _settle(self, keys: Sequence[Cell]) -> int:
        values: Values = dict.fromkeys(map(_pack, keys))
        # Marks first: rows that are older than the marks could undo another node's work.
        turn, marks = await self._read_marks(values)
        wanted, others = await off_loop(self._column.by_key, keys)
        read_at, found = time.monotonic(), self._by_key(wanted)
        # A row that does not meet `where` keeps its mark, or it would fire again once it does.
        for key in {_pack(key) for key, _ in others} - found.keys():
            values.pop(key, None)
        arrivals, over = self._compare({key: found.get(key) for key in values}, marks)
        fired = {_pack(arrival.key): _pack(arrival.stored) for arrival in arrivals}

        async def commit(tx: TimerTransaction) -> None:
            our_turn = await tx.session.marks.write(self._id, turn, fired, over)
            if not our_turn or time.monotonic() - read_at > FRESH_FOR_SECONDS:
                raise _Outdated
            if arrivals:
                await self._subject.fire(self._host, tx, arrivals)
                await self._note(tx, arrivals[-RECENT_FIRES:])

        if arrivals or over:
            await asyncio.shield(self._host.committer.commit(commit))
        return len(arrivals) + len(over)

    async def _note(self, tx: TimerTransaction, arrivals: Sequence[Arrival]) -> None:
        now, offset = self._host.clock.now(), self._subject.rules.offset
        recent = read_recent(await tx.session.marks.recent(self._id))
        recent += [(each.key, each.due - offset, each.due, now) for each in arrivals]
        await tx.session.marks.set_recent(self._id, _pack(recent[-RECENT_FIRES:]))

    async def _read_marks(self, keys: Collection[bytes]) -> tuple[int, dict[bytes, bytes]]:
        return await self._host.store.transact(lambda session: session.marks.read(self._id, keys))

    def _compare(
        self, values: Values, marks: dict[bytes, bytes]
    ) -> tuple[list[Arrival], list[bytes]]:
        """The rows to fire, oldest first, and the keys whose marks no longer apply."""
        now = self._host.clock.now()
        arrivals, over = [], []
        for packed, value in values.items():
            mark = marks.get(packed)
            if mark == _pack(value):
                continue
            key = _unpack(packed)
            due = self._due(key, value)
            if mark and due is not None and due == self._due(key, _unpack(mark)):
                continue  # The same date, spelt another way.
            if due is not None and value is not None and due <= now:
                arrivals.append(Arrival(due, key, value))
                continue
            if mark:
                over.append(packed)
            if due is not None:
                self._expect(due, key)
        return sorted(arrivals, key=lambda arrival: arrival.due), over

    def _by_key(self, rows: Rows) -> Values:
        values: Values = {}
        for key, value in rows:
            packed = _pack(key)
            if len(packed) > watch_marks.MAX_KEY_BYTES:
                self._complain(key, f"its key is over {watch_marks.MAX_KEY_BYTES} bytes")
            elif packed in values:
                self._complain(key, "its key is not unique")
                values[packed] = None
            else:
                values[packed] = value
        return values

    def _due(self, key: Cell, value: Cell | None) -> int | None:
        try:
            return self._dates.due(value)
        except ValueError as error:
            self._complain(key, str(error))
            return None

    def _complain(self, key: Cell, cause: str) -> None:
        if len(self.complaints) < MAX_COMPLAINTS:
            self.complaints[key] = cause
        if key not in self._logged and len(self._logged) < MAX_COMPLAINTS:
            self._logged.add(key)
            log.warning(
                "watched row skipped",
                table=self._subject.source.table,
                column=self._subject.source.column,
                id=str(show_key(key))[:200],
                cause=cause,
            )
