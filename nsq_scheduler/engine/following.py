"""Brings a timer's changed action to its runs."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from ..model.catalog import Catalog
from ..model.runs.run import Run
from ..model.timers.timer import Timer
from ..store.timers import Row
from .committer import TimerTransaction


async def update_open_runs(
    tx: TimerTransaction, rows: Mapping[str, Row], catalog: Catalog, now: int
) -> None:
    """For locked timers that a command has given an action."""
    if rows and tx.saves:
        open_runs = await tx.session.runs.open_runs(rows)
        runs = await tx.session.runs.lock([run.id for some in open_runs.values() for run in some])
        runs = [run for run in runs if _is_current(run, rows[run.timer_id].timer)]
        await follow(tx, runs, rows, catalog, now)
        await tx.save_runs(runs)


def _is_current(run: Run, timer: Timer) -> bool:
    """False if the timer has been cancelled or begun anew since the run's fire."""
    return not run.is_disowned(timer) and run.job.fire.started_at == timer.began.received


async def follow(
    tx: TimerTransaction, runs: Collection[Run], rows: Mapping[str, Row], catalog: Catalog, now: int
) -> None:
    """Change these locked runs, and write their payloads. The caller saves the rest."""
    outdated = defaultdict(list)
    for run in runs:
        timer = rows[run.timer_id].timer
        if (action := catalog.read_stored(timer.action)) and run.follow(timer, action, now):
            outdated[timer.id].append(run.id)
    for timer_id, ids in outdated.items():
        await tx.session.runs.set_payload(ids, rows[timer_id].timer.payload)
