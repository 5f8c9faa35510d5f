"""Deletes the runs of timers that are erased or purged, and says how far an erase has come."""

from collections.abc import Collection

from sqlalchemy import select

from ..model.runs.run import OVER, RunState
from .statements import Query, slot, slots, through
from .tables import Tables
from .tags import Tags
from .transaction import Transaction


class Erasure:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def oldest_runs(self, timer_ids: Collection[str], limit: int) -> list[int]:
        keys = [name.encode() for name in timer_ids]
        return [run_id for (run_id,) in await self._tx.rows(_oldest, keys=keys, limit=limit)]

    async def delete_runs(self, ids: Collection[int]) -> None:
        await self._tx.delete(self._tx.tables.runs, list(zip(ids)))

    async def purge_runs(self, keys: Collection[bytes], limit: int) -> bool:
        """Delete the runs of these timers that are not open. Returns whether those were all."""
        found = await self._tx.rows(_closed, keys=keys, limit=limit) if keys else ()
        await self.delete_runs([run_id for (run_id,) in found])
        return len(found) < limit

    async def is_under_way(self, tag: str) -> bool:
        """Whether an erase by this tag may still have something to delete."""
        tags = Tags(self._tx)
        if not any(each.kind == "erase" for each in (await tags.commands([tag])).get(tag, ())):
            return False
        return bool(await self._tx.rows(_unwalked, tag=tag.encode()) or await tags.skipped(b"", 1))


def _of_timers(t: Tables) -> Query:
    query = through(select(t.runs.c.id), t.runs, "of_timer").limit(slot("limit"))
    return query.where(t.runs.c.timer_id.in_(slots("keys")))


def _oldest(t: Tables) -> Query:
    return _of_timers(t).order_by(t.runs.c.id)


def _closed(t: Tables) -> Query:
    return _of_timers(t).where(t.runs.c.state.in_(sorted({*OVER, RunState.FAILED})))


def _unwalked(t: Tables) -> Query:
    c = t.tag_orders.c
    return select(c.tag).where(c.tag == slot("tag"), c.pending != 0)
