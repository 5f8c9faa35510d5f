"""Saves and purges timers, and keeps their tags, history and counts in step with them."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from sqlalchemy import Delete, Update, case, select, update

from ...model.timers.record import encode
from ...model.timers.timer import Timer
from ..runs.rows import Runs
from ..statements import Cells, Query, delete_through_key, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction
from .counts import Counts
from .history import CHUNK_ENTRIES, History
from .reads import TimerReads, is_newer
from .rows import DUE, FIRED, NO_LANE, Lane, Row, place

#: A longer record goes in a table of its own, which is read only when a batch has room for it.
SHORT_BYTES = 8000

_PURGED = (Lane.FIRED, Lane.CANCELLED, Lane.DONE, Lane.FAILED, Lane.UNSTARTED)
#: A row names only as many of these as it needs. The rest take their defaults.
_COLUMNS = ("serial", "id", "lane", "at", "short_record", "attached", "long_bytes")
#: From a random point, so that nodes need not agree. A clash fails the insert, which is retried.
_serials = count(secrets.randbits(62))


class _Writes:
    """What it takes to store some rows. `add` leaves each row as it will be once that is done."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.new: list[Cells] = []
        self.changed: list[Cells] = []
        self.long: list[Cells] = []
        self.shrunk: list[Cells] = []
        self.tagged: list[Cells] = []
        self.untagged: list[Cells] = []
        #: Serials, by the time of the fire.
        self.fired: defaultdict[int, list[int]] = defaultdict(list)
        #: A lane for each move.
        self.left: list[int] = []
        self.joined: list[int] = []
        self.disowned: list[Timer] = []
        self.due_times: list[int] = []

    def add(self, row: Row) -> None:
        timer = row.timer
        fired_at, row.only_fired_at = row.only_fired_at, 0
        if fired_at and not timer.work.has_failed_runs:
            lane, at = FIRED, fired_at
            self.fired[at].append(row.serial)
        else:
            lane, at = place(timer)
            if lane == NO_LANE:
                return
            if lane == DUE:
                self.due_times.append(at)
            self._rewrite(row, lane, at)
        if lane != row.lane:
            self.left.append(row.lane)
            self.joined.append(lane)
        row.lane, row.at = lane, at

    def _retag(self, row: Row, tags: tuple[str, ...], former: tuple[str, ...]) -> None:
        key, kept = row.key, tags + former
        self.untagged += [(t.encode(), key) for t in row.tags + row.former_tags if t not in kept]
        self.tagged += [(t.encode(), key, 0) for t in tags if t not in row.tags]
        if former:
            self.tagged += [(t.encode(), key, 1) for t in former if t not in row.former_tags]
        row.tags, row.former_tags = tags, former

    def _rewrite(self, row: Row, lane: int, at: int) -> None:
        timer, key = row.timer, row.key
        history, tags = timer.history, timer.tags
        former = timer.former_tags() if timer.journal else ()
        if tags != row.tags or former != row.former_tags:
            self._retag(row, tags, former)
        if timer.work.generation != row.generation:
            self.disowned.append(timer)
            row.generation = timer.work.generation
        if len(history.fires) > CHUNK_ENTRIES or len(history.commands) > CHUNK_ENTRIES:
            self._history.file(key, history)

        old = row.record
        # One that cannot be read stays as it is, for someone to look at.
        record = old if timer.definition is None and timer.ending and old else encode(timer)
        if record == old and lane == row.lane and at == row.at:
            return
        if old is None:
            row.serial = next(_serials)
        attached = 1 if tags or former or history.fires_filed or history.commands_filed else 0
        cells: Cells = (row.serial, key, lane, at, record)
        if len(record) > SHORT_BYTES:
            cells = (*cells[:4], record[:1], attached, len(record))
            self.long.append((row.serial, record))
        else:
            if attached:
                cells += (attached,)
            if old and len(old) > SHORT_BYTES:
                self.shrunk.append((row.serial,))
        (self.new if old is None else self.changed).append(cells)
        row.record = record


class Timers(TimerReads):
    def __init__(self, tx: Transaction, history: History, counts: Counts) -> None:
        super().__init__(tx)
        self._history = history
        self._counts = counts

    async def save(self, rows: Iterable[Row], statement_rows: int = 10_000) -> int | None:
        """Write what has changed in these locked rows. Returns when the first is due."""
        tx, tables, writes = self._tx, self._tx.tables, _Writes(self._history)
        for row in rows:
            writes.add(row)
        # Nothing locks a missing row. If another node inserts it too, one of us fails and retries.
        await self._write(writes.new)
        for start in range(0, len(writes.changed), statement_rows):
            await self._write(writes.changed[start : start + statement_rows], update=_COLUMNS[2:])
        await tx.insert(tables.long_records, writes.long, update=("record",))
        await tx.delete(tables.long_records, writes.shrunk)
        for at, serials in writes.fired.items():
            await tx.post(_mark_fired, at=at, serials=serials)
        await tx.delete(tables.tags, writes.untagged)
        await tx.insert(tables.tags, writes.tagged, update=("former",))
        await self._history.save()
        await self._counts.move(Counter(writes.left), Counter(writes.joined))
        await Runs(tx).cancel_waiting(writes.disowned)
        return min(writes.due_times, default=None)

    async def put_off(self, timer_id: str, until: int) -> None:
        """Keep a due timer from being claimed before then, without reading its record."""
        await self._tx.post(_put_off, key=timer_id.encode(), until=until)

    async def purge(self, before: int, limit: int, reached: dict[int, int]) -> int:
        """Forget timers that have been over since `before`. Returns how many.

        Give the same `reached`, at first empty, to each call of a series. It saves InnoDB from
        passing again over the rows just deleted.
        """
        for lane in _PURGED:
            since = reached.get(lane, 0)
            if since >= before:
                continue
            old = await self._tx.rows(_over, lane=lane, since=since, before=before, most=limit)
            reached[lane] = old[-1][1] if old else before
            if old and (forgotten := await self._forget(lane, old)):
                if forgotten < len(old):  # Some were too long to read with the rest.
                    reached[lane] = old[0][1]
                return forgotten
        return 0

    async def _forget(
        self, lane: Lane, old: Sequence[tuple[int, int, bytes | None, int | None]]
    ) -> int:
        """Only a timer that has tags or history comes with its key, and is read."""
        tx = self._tx
        serials = [serial for serial, _, key, _ in old if key is None]
        if len(serials) < len(old):
            rows = (await self.lock(key.decode() for _, _, key, _ in old if key)).values()
            tagged = [(tag.encode(), r.key) for r in rows for tag in r.tags + r.former_tags]
            await tx.delete(tx.tables.tags, tagged)
            await self._history.forget([row.key for row in rows])
            serials += [row.serial for row in rows]
        await tx.post(_delete, serials=serials)
        if long := {serial for serial, _, _, long_bytes in old if long_bytes}:
            await tx.delete(tx.tables.long_records, list(zip(long.intersection(serials))))
        await self._counts.move({lane: len(serials)}, {})
        return len(serials)

    async def _write(self, rows: list[Cells], update: tuple[str, ...] = ()) -> None:
        widths = set(map(len, rows))
        for width in widths:
            alike = rows if len(widths) == 1 else [row for row in rows if len(row) == width]
            columns = _COLUMNS[:width]
            await self._tx.insert(self._tx.tables.timers, alike, columns=columns, update=update)


def _mark_fired(tables: Tables) -> Update:
    timers = tables.timers
    by_key = update(timers).with_hint("FORCE INDEX (PRIMARY)", dialect_name="mysql")
    return by_key.where(timers.c.serial.in_(slots("serials"))).values(lane=FIRED, at=slot("at"))


def _put_off(tables: Tables) -> Update:
    c, until = tables.timers.c, slot("until")
    return (
        update(tables.timers)
        .where(c.id == slot("key"), c.lane == DUE, c.at < until)
        .values(at=until)
    )


def _delete(tables: Tables) -> Delete:
    return delete_through_key(tables.timers).where(tables.timers.c.serial.in_(slots("serials")))


def _over(tables: Tables) -> Query:
    c = tables.timers.c
    return (
        through(
            select(c.serial, c.at, case((c.attached != 0, c.id)), c.long_bytes),
            tables.timers,
            "turn",
        )
        .where(c.lane == slot("lane"), c.at >= slot("since"), c.at < slot("before"))
        .where(~is_newer(tables.timers))
        .order_by(c.at, c.serial)
        .limit(slot("most"))
        .with_for_update(skip_locked=True)
    )
