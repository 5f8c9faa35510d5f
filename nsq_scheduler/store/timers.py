"""Reads, locks and claims timers, as they stand once fires and commands by tag are replayed."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct

from ..model import progress, tag_orders
from ..model.definition import Ending
from ..model.record import NewerRecord, decode
from ..model.timer import Timer
from .migrations.record_0001 import convert
from .tables import Lane
from .tags import Tags
from .transaction import Transaction, literals

#: About the most that one batch holds in memory. Timers past it wait for the next.
BATCH_BYTES = 16 * 1024 * 1024

_DUE, _DONE = Lane.DUE.value, Lane.DONE.value
#: Of a timer that is not stored.
NO_LANE = -1


class Row(Struct, gc=False):
    """A timer, and what is stored for it."""

    timer: Timer
    key: bytes
    record: bytes | None = None
    lane: int = NO_LANE
    at: int = 0
    tags: tuple[str, ...] = ()
    generation: int = 0
    #: How the timer had ended, if it had, so that a new ending is announced once.
    ending: Ending | None = None
    #: True if a command for one of its tags has been applied since it was read.
    obeyed: bool = False
    #: Set by firing if all that changed is one fire, which reading the timer replays.
    only_fired_at: int = 0


class TimerReads:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def lock(self, ids: Iterable[str]) -> dict[str, Row]:
        """Lock timers, in key order. An unknown id gets a blank row; see also `read`."""
        return await self._load(ids, self._tx.backend.for_update, gated=False)

    async def read(self, ids: Iterable[str], gated: bool = False) -> dict[str, Row]:
        """Rows in the order of `ids`. Past BATCH_BYTES some are left out, but never the first.

        If `gated`, no command for their tags can commit before this transaction ends.
        """
        return await self._load(ids, "", gated)

    async def claim(
        self, after: tuple[int, bytes], until: int, limit: int
    ) -> tuple[list[Row], bool]:
        """Lock timers due by `until` that no one else holds. Also says whether some did not fit.

        It begins `after` a due time and id, because InnoDB is slow to pass the rows just deleted.
        """
        backend, tables = self._tx.backend, self._tx.tables
        since, last_id = after
        found = await self._tx.rows(
            f"SELECT q.id, q.at, {_record_if_light(limit)}"
            f" FROM `{tables.queue.name}` q {backend.by_primary_key}"
            f" {backend.ordered_join} `{tables.timers.name}` t {backend.by_primary_key}"
            f" ON t.id = q.id WHERE q.lane = {_DUE} AND q.at BETWEEN {since:d} AND {until:d}"
            f" AND (q.at > {since:d} OR (q.at = {since:d} AND q.id > {literals([last_id])}))"
            f" ORDER BY q.at, q.id LIMIT {limit:d} {backend.skip_locked}"
        )
        heavy = await self._fetch_heavy([key for key, _, record in found if record is None])
        rows = [
            _row(key, _DUE, at, heavy[key] if record is None else record)
            for key, at, record in found
            if record is not None or key in heavy
        ]
        await self._obey_tags(rows, gated=True)
        return rows, len(rows) < len(found)

    async def earliest_due(self, since: int = 0) -> int | None:
        query = (
            f"SELECT at FROM `{self._tx.tables.queue.name}` {self._tx.backend.by_primary_key}"
            f" WHERE lane = {_DUE} AND at >= {since:d} ORDER BY at LIMIT 1"
        )
        return next((at for (at,) in await self._tx.rows(query)), None)

    async def _load(self, ids: Iterable[str], locking: str, gated: bool) -> dict[str, Row]:
        keys = {name: name.encode() for name in ids}
        if not keys:
            return {}
        tables = self._tx.tables
        found = await self._tx.rows(
            f"SELECT t.id, t.lane, t.at, {_record_if_light(len(keys))}, q.fired_at"
            f" FROM `{tables.timers.name}` t {self._tx.backend.by_primary_key}"
            f" LEFT JOIN `{tables.queue.name}` q {self._tx.backend.by_primary_key}"
            f" ON t.lane = {_DUE} AND q.lane = {_DONE} AND q.at = t.at AND q.id = t.id"
            f" WHERE t.id IN ({literals(sorted(keys.values()))}) {locking}"
        )
        stored = {columns[0]: columns for columns in found}
        heavy = await self._fetch_heavy(
            [k for k in keys.values() if k in stored and stored[k][3] is None]
        )
        rows = {}
        for name, key in keys.items():
            if key not in stored:
                rows[name] = Row(Timer(name), key)
                continue
            _, lane, at, record, fired_at = stored[key]
            if record is not None or key in heavy:
                rows[name] = _row(key, lane, at, heavy[key] if record is None else record, fired_at)
        if stored:
            await self._obey_tags(rows.values(), gated)
        return rows

    async def _fetch_heavy(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The records that were too long for their share of a batch, while they fit in one."""
        if not keys:
            return {}
        where = f"FROM `{self._tx.tables.timers.name}` WHERE id IN"
        sizes: dict[Any, Any] = dict(
            await self._tx.rows(f"SELECT id, LENGTH(record) {where} ({literals(keys)})")
        )
        chosen, total = [], 0
        for key in keys:
            chosen.append(key)
            total += sizes.get(key, 0)
            if total > BATCH_BYTES:
                break
        return dict(await self._tx.rows(f"SELECT id, record {where} ({literals(chosen)})"))

    async def _obey_tags(self, rows: Collection[Row], gated: bool) -> None:
        """Commands by tag take effect as timers are read, however far the walk over the tag is."""
        names = {
            tag
            for row in rows
            if row.tags or row.timer.journal
            for tag in row.timer.tags_at_stake()
        }
        if not names:
            return
        if gated:
            await Tags(self._tx).pass_gate()
        if orders := await Tags(self._tx).read_orders(names):
            for row in rows:
                if not orders.keys().isdisjoint(row.timer.tags_at_stake()):
                    tag_orders.obey(row.timer, orders)
                    row.obeyed = True


def _record_if_light(count: int) -> str:
    return f"CASE WHEN LENGTH(t.record) <= {BATCH_BYTES // count} THEN t.record END"


def _row(key: bytes, lane: int, at: int, record: bytes, fired_at: int | None = None) -> Row:
    try:
        timer = decode(key.decode(), convert(record) if record[:1] >= b"\x80" else record)
    except (ValueError, RecursionError, NewerRecord) as error:
        timer = Timer(key.decode(errors="replace"))
        progress.set_aside(timer, f"the stored timer cannot be read: {error}", max(at, 1))
        return Row(timer, key, record, _DONE if fired_at else lane, at)
    try:
        if fired_at:
            lane = _DONE
            progress.take_due(timer, fired_at, fired_at, 1)
            progress.finish_if_idle(timer, fired_at)
        elif timer.next_at:
            timer.schedule.check()
    except Exception as error:  # Its zone may be gone, say. Find out here, not mid-batch.
        progress.set_aside(timer, f"the stored schedule cannot be read: {error!r}", max(at, 1))
        return Row(timer, key, record, lane, at, timer.tags, timer.work.generation)
    return Row(timer, key, record, lane, at, timer.tags, timer.work.generation, timer.ending)
