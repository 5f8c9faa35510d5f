"""Moves a timer's queues of runs on, once some of its runs have closed or been erased."""

from collections.abc import Collection, Mapping

from ..model.runs.run import RunState
from ..model.timers import progress
from ..store.runs.rows import OpenRun
from ..store.timers import Row
from .committer import TimerTransaction


async def start_next_or_end(
    tx: TimerTransaction, rows: Collection[Row], open_runs: Mapping[str, list[OpenRun]], now: int
) -> None:
    """Once runs of these locked timers have closed: start the next of each queue, or end them."""
    next_ids = []
    for row in rows:
        runs = open_runs.get(row.timer.id)
        if not runs:
            row.timer.work.busy = False
            progress.finish_if_idle(row.timer, now)
            continue
        taken = {run.queue for run in runs if run.state is not RunState.QUEUED}
        for run in runs:
            if run.queue not in taken:
                taken.add(run.queue)
                next_ids.append(run.id)
    released = await tx.session.runs.lock(next_ids)
    for next_run in released:
        next_run.state = RunState.WAITING
    await tx.save_runs(released)
