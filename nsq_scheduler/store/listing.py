"""Finds and counts timers and runs for people. No statement here grows with the store."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.run import Run, RunState
from ..model.timer import State
from .runs import Runs
from .tables import Lane
from .timers import BATCH_BYTES
from .transaction import Transaction, literals

#: Counting stops here.
COUNT_LIMIT = 10_000

LANES: dict[State, tuple[Lane, ...]] = {
    "scheduled": (Lane.DUE, Lane.BUSY),
    "paused": (Lane.PAUSED,),
    "done": (Lane.DONE, Lane.USED_UP),
    "failed": (Lane.FAILED,),
    "cancelled": (Lane.CANCELLED,),
}


class Place(NamedTuple):
    """Where a timer stands in a listing. In order of id, `at` is 0."""

    at: int
    key: bytes


class Stretch(NamedTuple):
    """The timers found in one look, and where the next look begins, if there is more."""

    found: list[Place]
    reached: Place | None


class Listing:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def by_time(self, state: State, after: Place | None, most: int) -> Stretch:
        """Scheduled timers soonest first, or those in another state newest first."""
        backwards = state != "scheduled"
        beyond, order = ("<", "DESC") if backwards else (">", "ASC")
        ranges = ["TRUE"]
        if (
            after
        ):  # Two ranges, because no one way of comparing pairs uses the index on every server.
            same_time = f"at = {after.at:d} AND id {beyond} {literals([after.key])}"
            ranges = [same_time, f"at {beyond} {after.at:d}"]
        found: list[Place] = []
        for lane in LANES[state]:
            for within in ranges:
                rows = await self._tx.rows(
                    f"SELECT at, id FROM {self._queue()} WHERE lane = {lane:d} AND {within}"
                    f" ORDER BY at {order}, id {order} LIMIT {most:d}"
                )
                found += map(Place._make, rows)
                if len(rows) == most:
                    break
        found = sorted(found, reverse=backwards)[:most]
        return Stretch(found, found[-1] if len(found) == most else None)

    async def by_id(
        self,
        after: Place | None,
        most: int,
        *,
        window: int,
        states: Sequence[State],
        rare: bool,
        tag: str,
        prefix: str,
    ) -> Stretch:
        """Up to `most` matches among the next `window` ids. `rare` states are read first."""
        tables, first = self._tx.tables, prefix.encode()
        lanes = _numbers([lane for state in states for lane in LANES[state]])
        tagged = f"`{tables.tags.name}` WHERE tag = {literals([tag.encode()])}"
        if rare:
            source = f"{self._queue()} WHERE lane IN ({lanes})"
        else:
            source = tagged if tag else f"`{tables.timers.name}` WHERE TRUE"
        # UTF-8 has no byte FF, so every id with the prefix sorts below this.
        end = literals([first + b"\xff"])
        if after and after.key >= first:
            source += f" AND id > {literals([after.key])}"
        else:
            source += f" AND id >= {literals([first])}"
        [(seen, last)] = await self._tx.rows(
            "SELECT COUNT(*), MAX(id)"
            f" FROM (SELECT id FROM {source} AND id < {end} ORDER BY id LIMIT {window:d}) s"
        )
        if not seen:
            return Stretch([], None)

        query = f"SELECT s.id FROM (SELECT id FROM {source} AND id <= {literals([last])}) s"
        if rare and tag:
            query += f" WHERE (SELECT 1 FROM {tagged} AND id = s.id)"
        elif not rare:
            # The timer's own `lane` is behind for a one-shot that has fired; its `at` is not.
            query += (
                f" {self._tx.backend.ordered_join} `{tables.timers.name}` t ON t.id = s.id"
                f" WHERE CASE WHEN t.lane = {Lane.DUE:d} AND (SELECT 1 FROM {self._queue()}"
                f" WHERE lane = {Lane.DONE:d} AND at = t.at AND id = t.id)"
                f" THEN {Lane.DONE:d} ELSE t.lane END IN ({lanes})"
            )
        found = [
            Place(0, key) for (key,) in await self._tx.rows(f"{query} ORDER BY s.id LIMIT {most:d}")
        ]
        if len(found) == most:
            return Stretch(found, found[-1])
        return Stretch(found, Place(0, last) if seen == window else None)

    async def is_walking_tags(self) -> bool:
        """Whether a command by tag has yet to move some of its timers to their new lanes."""
        return bool(
            await self._tx.rows(
                f"SELECT 1 FROM `{self._tx.tables.tag_orders.name}` WHERE pending = 1 LIMIT 1"
            )
        )

    async def count_timers(self, states: Sequence[State]) -> dict[str, int]:
        where = f"{self._queue()} WHERE lane IN"
        return await self._count({state: f"{where} ({_numbers(LANES[state])})" for state in states})

    async def count_runs(self) -> dict[str, int]:
        where = f"{self._runs('newest')} WHERE state ="
        return await self._count({state.name.lower(): f"{where} {state:d}" for state in RunState})

    async def newest_runs(
        self, most: int, state: RunState | None, before: int | None, timer_id: str | None
    ) -> tuple[list[Run], bool]:
        """Runs with ids below `before`, highest first. Also says whether there are more."""
        table = self._tx.tables.runs
        if timer_id is not None:
            source = f"{self._runs('timer')} WHERE timer_id = {literals([timer_id.encode()])}"
        elif state is not None:
            source = f"{self._runs('newest')} WHERE state = {state:d}"
        else:
            source = f"`{table.name}` WHERE TRUE"
        if before is not None:
            source += f" AND id < {before:d}"
        sizes = await self._tx.rows(
            f"SELECT r.id, LENGTH(r.job) FROM (SELECT id FROM {source} ORDER BY id DESC"
            f" LIMIT {most + 1:d}) s JOIN `{table.name}` r ON r.id = s.id ORDER BY r.id DESC"
        )
        ids, total = [], 0
        for run_id, size in sizes[:most]:
            ids.append(run_id)
            if (total := total + size) > BATCH_BYTES:
                break
        query = Runs(self._tx).select_runs().where(table.c.id.in_(ids)).order_by(table.c.id.desc())
        return await Runs(self._tx).fetch(query) if ids else [], len(ids) < len(sizes)

    async def _count(self, sources: Mapping[str, str]) -> dict[str, int]:
        counts = (
            f"(SELECT COUNT(*) FROM (SELECT 1 FROM {source} LIMIT {COUNT_LIMIT}) s)"
            for source in sources.values()
        )
        [row] = await self._tx.rows(f"SELECT {', '.join(counts)}")
        return dict(zip(sources, row, strict=True))

    def _queue(self) -> str:
        return f"`{self._tx.tables.queue.name}` {self._tx.backend.by_primary_key}"

    def _runs(self, index: str) -> str:
        name = self._tx.tables.runs.name
        return f"`{name}` {self._tx.backend.by_index(f'{name}_{index}')}"


def _numbers(lanes: Sequence[Lane]) -> str:
    return ", ".join(f"{lane:d}" for lane in lanes)
