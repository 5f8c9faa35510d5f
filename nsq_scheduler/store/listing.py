"""Finds and counts runs for people. No statement here grows with the store."""

from collections.abc import Mapping

from ..model.run import Run, RunState
from .runs import Runs
from .timers.reads import BATCH_BYTES
from .transaction import Transaction, literals

#: Counting stops here.
COUNT_LIMIT = 10_000


class Listing:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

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

    def _runs(self, index: str) -> str:
        name = self._tx.tables.runs.name
        return f"`{name}` {self._tx.backend.by_index(f'{name}_{index}')}"
