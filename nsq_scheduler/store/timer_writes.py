"""Saves and purges timers, and keeps the queue and the tags in step with them."""

from collections.abc import Iterable

from ..model import progress
from ..model.definition import Ending
from ..model.record import encode
from ..model.timer import Timer
from .runs import Runs
from .tables import Lane
from .timers import NO_LANE, Row, TimerReads
from .transaction import Cells

_DUE, _DONE = Lane.DUE.value, Lane.DONE.value
_ENDED: dict[Ending, int] = {"done": _DONE, "failed": Lane.FAILED, "cancelled": Lane.CANCELLED}


class Timers(TimerReads):
    async def save(self, rows: Iterable[Row], statement_rows: int = 10_000) -> int | None:
        """Write what has changed in these locked rows. Returns when the first is due."""
        tables = self._tx.tables
        new: list[Cells] = []
        changed: list[Cells] = []
        left, joined, disowned = [], [], []
        untagged: list[Cells] = []
        tagged: list[Cells] = []
        earliest = None
        for row in rows:
            timer, key = row.timer, row.key
            if row.only_fired_at:
                left.append((row.lane, row.at, key))
                joined.append((_DONE, row.at, key, row.only_fired_at))
                row.lane, row.only_fired_at = _DONE, 0
                continue
            lane, at = _place(timer)
            if lane == NO_LANE:
                continue
            if lane == _DUE and (earliest is None or at < earliest):
                earliest = at
            # A record that cannot be read stays as it is, for someone to look at.
            record = (
                row.record or b""
                if timer.ending == "failed" and not timer.definition
                else encode(timer)
            )
            moved = lane != row.lane or at != row.at
            if moved or record != row.record:
                (new if row.record is None else changed).append((key, lane, at, record))
            if moved:
                if row.record is not None:
                    left.append((row.lane, row.at, key))
                joined.append((lane, at, key, 0))
            if timer.tags != row.tags:
                untagged += [(tag.encode(), key) for tag in row.tags if tag not in timer.tags]
                tagged += [(tag.encode(), key) for tag in timer.tags if tag not in row.tags]
            if timer.work.generation != row.generation:
                disowned.append(timer)
            row.record, row.lane, row.at = record, lane, at
            row.tags, row.generation = timer.tags, timer.work.generation

        # Nothing locks a missing row. If another node inserts it too, one of us fails and retries.
        await self._tx.insert(tables.timers, sorted(new))
        for start in range(0, len(changed), statement_rows):
            some = changed[start : start + statement_rows]
            await self._tx.insert(tables.timers, some, update=("lane", "at", "record"))
        await self._tx.delete(tables.queue, left)
        await self._tx.insert(tables.queue, joined, ignore=True)
        await self._tx.delete(tables.tags, untagged)
        await self._tx.insert(tables.tags, tagged, ignore=True)
        await Runs(self._tx).cancel_waiting(disowned)
        return earliest

    async def purge(self, before: int, limit: int) -> int:
        """Forget timers that have been over since `before`. Returns how many."""
        lanes = f"{Lane.DONE:d}, {Lane.FAILED:d}, {Lane.CANCELLED:d}, {Lane.UNSTARTED:d}"
        found = await self._tx.rows(
            f"SELECT id, lane, at FROM `{self._tx.tables.queue.name}`"
            f" WHERE lane IN ({lanes}) AND at < {before:d} AND fired_at < {before:d}"
            f" LIMIT {limit:d}"
        )
        places = {key.decode(): (lane, at) for key, lane, at in found}
        locked = await self.lock(places)
        # A command may have moved one on since the query above.
        rows = [row for name, row in locked.items() if (row.lane, row.at) == places[name]]
        await self._tx.delete(self._tx.tables.timers, [(row.key,) for row in rows])
        await self._tx.delete(self._tx.tables.queue, [(row.lane, row.at, row.key) for row in rows])
        await self._tx.delete(
            self._tx.tables.tags, [(tag.encode(), row.key) for row in rows for tag in row.tags]
        )
        return len(rows)


def _place(timer: Timer) -> tuple[int, int]:
    """The lane and time of a timer's row in the queue."""
    if timer.live:
        if (due := progress.wakes_at(timer)) is not None:
            return _DUE, due
        lane: int = Lane.PAUSED if timer.paused else Lane.BUSY
    elif timer.ending is None:
        lane = Lane.UNSTARTED
    else:
        lane = Lane.USED_UP if progress.used_up(timer) else _ENDED[timer.ending]
    newest = timer.newest_stamp()
    changed_at = max(timer.ended_at, newest.received if newest else 0)
    return lane if changed_at else NO_LANE, changed_at
