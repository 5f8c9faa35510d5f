"""Records how attempts ended: retries, the failed topic, the next queued run, the timer's end."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import structlog

from ..errors import Invalid
from ..model import progress
from ..model.action import Failure, Work
from ..model.run import Run, RunState
from ..model.timer import Timer
from ..store import runs, timers
from ..store.timers import Row
from .change import Change

log = structlog.get_logger()


class Result(NamedTuple):
    #: The run as it was leased.
    run: Run
    at: int
    output: str = ""
    failure: Failure | None = None
    #: True if another node wrote the attempt off. That holds only if the lease is still over.
    expired: bool = False


def disowned(run: Run, timer: Timer) -> bool:
    """Whether the run's timer has been cancelled since it fired."""
    return timer.start is None or timer.generation != run.job.generation


async def record(change: Change, results: Sequence[Result]) -> list[Result]:
    """Returns the results whose timers did not fit in this batch."""
    rows = await timers.lock(change.tx, [result.run.job.fire.timer_id for result in results])
    fitting = [result for result in results if result.run.job.fire.timer_id in rows]
    stored = {run.id: run for run in await runs.lock(change.tx, {r.run.id for r in fitting})}
    ended = []
    for result in fitting:
        run = stored.get(result.run.id)
        # The fence: a node that lost its lease finds another attempt here, or none.
        if not run or run.state is not RunState.RUNNING or run.attempts != result.run.attempts:
            if not result.expired:
                log.warning("late result ignored", id=result.run.job.fire.timer_id)
            continue
        if not result.expired or run.at < result.at:
            _end_attempt(change, run, rows[run.job.fire.timer_id].timer, result)
            ended.append(run)
    await runs.save(change.tx, ended)
    retry_at = min((run.at for run in ended if run.state is RunState.WAITING), default=None)
    change.after_commit(lambda: change.context.run_due.set(retry_at))
    await _settle(change, rows.values())
    return [result for result in results if result.run.job.fire.timer_id not in rows]


async def _settle(change: Change, rows: Collection[Row]) -> None:
    """After runs of these locked timers have closed: start the next in line, or end the timer."""
    open_runs = await runs.open_runs(change.tx, [row.key for row in rows])
    now = change.context.clock.now()
    released = []
    for row in rows:
        taken = {run.node for run in open_runs[row.key] if run.state is not RunState.QUEUED}
        for run in open_runs[row.key]:
            if run.node not in taken:
                taken.add(run.node)
                released.append(run.id)
        if not taken:
            row.timer.busy = False
            progress.finish_if_idle(row.timer, now)
    if released:
        await runs.release_queued(change.tx, released)
        change.after_commit(change.context.run_due.set)
    await change.save(rows)


async def retry_by_hand(change: Change, run_id: int) -> Run | None:
    """Give a failed run its attempts again. None if there is no such run."""
    found = await runs.read(change.tx, run_id)
    if found is None:
        return None
    timer_id = found.job.fire.timer_id
    row = (await timers.lock(change.tx, [timer_id]))[timer_id]
    timer = row.timer
    for run in await runs.lock(change.tx, [run_id]):
        if run.state is not RunState.FAILED:
            raise Invalid(
                "id", f"only a failed run can be retried; this is {run.state.name.lower()}"
            )
        if timer.start is None or timer.ending == "cancelled":
            raise Invalid("id", "its timer has been cancelled")
        open_runs = (await runs.open_runs(change.tx, [row.key]))[row.key]
        behind = any(other.node == run.job.route.node for other in open_runs)
        run.state = RunState.QUEUED if behind else RunState.WAITING
        run.at = change.context.clock.now()
        run.job.forgiven, run.job.generation = run.attempts, timer.generation
        if not timer.live:
            timer.triggers = []  # They were answered `not_found`.
        timer.busy, timer.error = True, ""
        timer.ending = row.ending = None
        await runs.save(change.tx, [run])
        await change.save([row])
        change.after_commit(change.context.run_due.set)
        return run
    return None


def _end_attempt(change: Change, run: Run, timer: Timer, result: Result) -> None:
    failure = result.failure
    run.end_attempt(result.at, result.output, failure)
    attempt = run.job.history[-1]
    if failure and (action := _work(change, run)):
        run.retry_if_allowed(action, failure)
    if disowned(run, timer):
        if run.state is RunState.WAITING:
            run.state, run.at = RunState.CANCELLED, result.at
    elif run.state is RunState.FAILED or not (failure or run.job.route.node):
        # A success on one of `all` nodes does not hide a failure on another.
        timer.error = attempt.error

    facts = {"fire_id": run.job.fire.id, "attempt": run.attempts}
    facts["duration_ms"] = result.at - attempt.started_at
    final = run.state is not RunState.WAITING
    if failure:
        change.announce(timer, "task:failure", result.at, **facts, error=attempt.error, final=final)
        if run.state is RunState.FAILED:
            change.announce_failed(run)
    else:
        change.announce(timer, "task:success", result.at, **facts)

    def count() -> None:
        outcome = "succeeded" if not failure else "failed" if final else "retried"
        change.context.metrics.attempts[outcome] += 1
        if failure:
            report = log.error if final else log.warning
            report(f"run {outcome}", id=timer.id, attempt=run.attempts, cause=attempt.error)

    change.after_commit(count)


def _work(change: Change, run: Run) -> Work | None:
    """The run's action, if it is of a kind that retries."""
    try:
        action = change.context.catalog.read_stored(run.job.action)
    except Invalid:
        return None
    return action if isinstance(action, Work) else None
