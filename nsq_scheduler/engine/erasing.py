"""Deletes what erased timers have outside their records: runs, history and unsent messages.

A timer that still has `work.erasing` when it is saved is left to the tag walker.
"""

from collections.abc import Collection, Iterable

from ..model.runs.run import Run
from ..model.timers.erasure import drop_earlier_commands
from ..model.timers.timer import Timer
from ..store.timers import Row
from .committer import TimerTransaction
from .run_queues import start_next_or_end

#: The most runs that one transaction reads. Each may hold 50 KB of output.
BATCH_RUNS = 500


def announce_erased(tx: TimerTransaction, timer: Timer) -> None:
    """To those who follow a live timer, an erase is a cancel."""
    erasing, stamp = timer.work.erasing, timer.work.erased_by
    if stamp and erasing and erasing.notify is not None:
        tx.announce_id(timer.id, erasing.notify, "timer:cancelled", stamp.received)
        erasing.notify = None


async def delete_erased(tx: TimerTransaction, locked: Iterable[Row], now: int) -> None:
    """Save the rows afterwards."""
    rows = {row.timer.id: row for row in locked if row.timer.work.erasing}
    if not (rows and tx.saves):
        return
    session = tx.session
    before = {name: e.before for name, row in rows.items() if (e := row.timer.work.erasing)}
    erased, is_all = await _delete_runs(tx, before)
    # A hold quotes the error of the run that caused it, and a wake-up names its host and key.
    routes = {run.job.route for run in erased}
    limiters = await session.limiters.lock({route.limit_key for route in routes})
    for limiter in limiters.values():
        limiter.error = limiter.error and "an erased run was told to slow down"
    await session.limiters.save(limiters)
    await session.lines.tidy_routes(routes)
    await session.outbox.erase(before)
    await _delete_history(tx, rows.values(), now)

    failing = await session.runs.with_failures(rows)
    for name, row in rows.items():
        timer = row.timer
        announce_erased(tx, timer)
        timer.work.has_failed_runs = name in failing
        if is_all:
            timer.work.erasing = None
    restarted = {name: row for name, row in rows.items() if row.timer.work.busy}
    await start_next_or_end(tx, restarted.values(), await session.runs.open_runs(restarted), now)
    session.leave_no_copies()


async def _delete_history(tx: TimerTransaction, rows: Collection[Row], now: int) -> None:
    """What is to stay of the filed history goes back into the timer, to be filed again."""
    for row in rows:
        history, erasing = row.timer.history, row.timer.work.erasing
        assert erasing
        if (since := erasing.history_since) is not None:
            commands, fires = await tx.session.history.read(row.timer, now)
            filed_commands, filed_fires = history.commands_filed, history.fires_filed
            history.commands = [e for n, e in commands if n >= filed_commands or e.at >= since]
            history.fires = [e for n, e in fires if n >= filed_fires or e.at >= since]
            drop_earlier_commands(row.timer)
        history.commands_filed = history.fires_filed = erasing.history_since = 0
    await tx.session.history.forget([row.key for row in rows])


async def _delete_runs(tx: TimerTransaction, before: dict[str, int]) -> tuple[list[Run], bool]:
    """Returns them, and whether those were all. An attempt ends when its node misses the lease."""
    runs, erasure = tx.session.runs, tx.session.erasure
    ids = await erasure.oldest_runs(before, BATCH_RUNS)
    erased = [run for run in await runs.lock(ids) if run.job.fire.fired_at < before[run.timer_id]]
    await erasure.delete_runs([run.id for run in erased])
    return erased, len(ids) < BATCH_RUNS or not erased
