"""Records how attempts ended: retries, the failed topic, the next queued run, the timer's end."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import structlog

from ...errors import Invalid
from ...model import progress
from ...model.action import Failure, Work
from ...model.catalog import Catalog
from ...model.run import Run, RunState
from ...model.timer import Timer
from ...store.timers import Row
from ..clock import Clock
from ..committer import TimerTransaction
from ..metrics import Metrics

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
    return timer.definition is None or timer.work.generation != run.job.generation


class Results:
    def __init__(self, catalog: Catalog, clock: Clock, metrics: Metrics) -> None:
        self._catalog = catalog
        self._clock = clock
        self._metrics = metrics

    async def record(self, tx: TimerTransaction, results: Sequence[Result]) -> list[Result]:
        """Returns the results whose timers did not fit in this batch."""
        rows = await tx.session.timers.lock([result.run.job.fire.timer_id for result in results])
        fitting = [result for result in results if result.run.job.fire.timer_id in rows]
        stored = {run.id: run for run in await tx.session.runs.lock({r.run.id for r in fitting})}
        ended = []
        for result in fitting:
            run = stored.get(result.run.id)
            # The fence: a node that lost its lease finds another attempt here, or none.
            if not run or run.state is not RunState.RUNNING or run.attempts != result.run.attempts:
                if not result.expired:
                    log.warning("late result ignored", id=result.run.job.fire.timer_id)
                continue
            if not result.expired or run.at < result.at:
                self._end_attempt(tx, run, rows[run.job.fire.timer_id].timer, result)
                ended.append(run)
        await tx.session.runs.save(ended)
        retry_at = min((run.at for run in ended if run.state is RunState.WAITING), default=None)
        tx.after_commit(lambda: tx.wakeups.run_due.set(retry_at))
        await self._settle(tx, rows.values())
        return [result for result in results if result.run.job.fire.timer_id not in rows]

    async def _settle(self, tx: TimerTransaction, rows: Collection[Row]) -> None:
        """Once runs of these locked timers have closed: start the next, or end the timer."""
        open_runs = await tx.session.runs.open_runs([row.key for row in rows])
        now = self._clock.now()
        released = []
        for row in rows:
            taken = {run.node for run in open_runs[row.key] if run.state is not RunState.QUEUED}
            for run in open_runs[row.key]:
                if run.node not in taken:
                    taken.add(run.node)
                    released.append(run.id)
            if not taken:
                row.timer.work.busy = False
                progress.finish_if_idle(row.timer, now)
        if released:
            await tx.session.runs.release_queued(released)
            tx.after_commit(tx.wakeups.run_due.set)
        await tx.save(rows)

    async def retry_by_hand(self, tx: TimerTransaction, run_id: int) -> Run | None:
        """Give a failed run its attempts again. None if there is no such run."""
        found = await tx.session.runs.read(run_id)
        if found is None:
            return None
        timer_id = found.job.fire.timer_id
        row = (await tx.session.timers.lock([timer_id]))[timer_id]
        timer = row.timer
        for run in await tx.session.runs.lock([run_id]):
            if run.state is not RunState.FAILED:
                raise Invalid(
                    "id", f"only a failed run can be retried; this is {run.state.name.lower()}"
                )
            if timer.definition is None or timer.ending == "cancelled":
                raise Invalid("id", "its timer has been cancelled")
            open_runs = (await tx.session.runs.open_runs([row.key]))[row.key]
            behind = any(other.node == run.job.route.node for other in open_runs)
            run.state = RunState.QUEUED if behind else RunState.WAITING
            run.at = self._clock.now()
            run.job.forgiven, run.job.generation = run.attempts, timer.work.generation
            progress.revive(timer)
            timer.work.busy, timer.progress.error = True, ""
            row.ending = None
            await tx.session.runs.save([run])
            await tx.save([row])
            tx.after_commit(tx.wakeups.run_due.set)
            return run
        return None

    def _end_attempt(self, tx: TimerTransaction, run: Run, timer: Timer, result: Result) -> None:
        failure = result.failure
        run.end_attempt(result.at, result.output, failure)
        attempt = run.job.history[-1]
        if failure and (action := self._work(run)):
            run.retry_if_allowed(action, failure)
        if disowned(run, timer):
            if run.state is RunState.WAITING:
                run.state, run.at = RunState.CANCELLED, result.at
        elif run.state is RunState.FAILED or not (failure or run.job.route.node):
            # A success on one of `all` nodes does not hide a failure on another.
            timer.progress.error = attempt.error

        facts = {"fire_id": run.job.fire.id, "attempt": run.attempts}
        facts["duration_ms"] = result.at - attempt.started_at
        final = run.state is not RunState.WAITING
        if failure:
            tx.announce(timer, "task:failure", result.at, **facts, error=attempt.error, final=final)
            if run.state is RunState.FAILED:
                tx.announce_failed(run)
        else:
            tx.announce(timer, "task:success", result.at, **facts)

        def count() -> None:
            outcome = "succeeded" if not failure else "failed" if final else "retried"
            self._metrics.attempts[outcome] += 1
            if failure:
                report = log.error if final else log.warning
                report(f"run {outcome}", id=timer.id, attempt=run.attempts, cause=attempt.error)

        tx.after_commit(count)

    def _work(self, run: Run) -> Work | None:
        """The run's action, if it is of a kind that retries."""
        try:
            action = self._catalog.read_stored(run.job.action)
        except Invalid:
            return None
        return action if isinstance(action, Work) else None
