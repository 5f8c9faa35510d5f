"""Records how attempts ended: retries, the failed topic, the next queued run, the timer's end."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import structlog

from ...model.action import Failure, Work
from ...model.catalog import Catalog
from ...model.limit import Limiter
from ...model.runs.run import LEASED, OPEN, Run, RunState, kept_error
from ...model.timers import progress
from ...model.timers.timer import Timer
from ...model.traces import logged_trace
from ...store.runs.rows import Lease
from ...store.session import Session
from ..clock import Clock
from ..committer import TimerTransaction
from ..metrics import Metrics
from ..run_queues import start_next_or_end

log = structlog.get_logger()

#: The length of a hold when a receiver says to slow down, but not for how long.
HOLD_MS = 1000
DISMISSED = "stopped: it was dismissed"
REPLACED = "stopped: a newer run replaced it"


class Result(NamedTuple):
    #: The run as it was leased.
    run: Run
    at: int
    output: str = ""
    failure: Failure | None = None
    #: True if another node wrote the attempt off. It counts only if the lease is still over.
    expired: bool = False
    #: True if no attempt was made, because of `misfire: skip` or a late cancel.
    too_late: bool = False

    @property
    def lease(self) -> Lease:
        return self.run.id, self.run.attempts


class Results:
    def __init__(self, catalog: Catalog, clock: Clock, metrics: Metrics) -> None:
        self._catalog = catalog
        self._clock = clock
        self._metrics = metrics

    async def record(self, tx: TimerTransaction, results: Sequence[Result]) -> list[Result]:
        """Returns the results whose timers are locked by others, or did not fit in this batch."""
        session = tx.session
        rows = await session.timers.lock(
            [result.run.timer_id for result in results], skip_held=True
        )
        fitting = [result for result in results if result.run.timer_id in rows]
        open_runs = await session.runs.open_runs(rows)
        leased = {
            (r.id, r.attempts) for runs in open_runs.values() for r in runs if r.state in LEASED
        }
        # A node that lost its lease finds another attempt here, or none. The check is safe
        # because a leased run changes state only under its timer's lock.
        current = []
        for result in fitting:
            if result.lease in leased:
                current.append(result)
            elif not result.expired:
                log.warning("late result ignored", id=result.run.timer_id)
        # A run may have been dismissed or edited since it was leased. Only a failure heeds that.
        stored = {
            r.id: r for r in await session.runs.lock([r.run.id for r in current if r.failure])
        }
        ended = []
        for result in current:
            run = stored.get(result.run.id) or result.run.copy()
            if not result.expired or run.at < result.at:
                self._end(tx, run, rows[run.timer_id].timer, result)
                ended.append(run)
        await tx.save_runs(ended)
        await tx.announce_failed_runs([run for run in ended if run.state is RunState.FAILED])
        await _add_holds(tx, results, self._clock.now())
        closed = {run.id for run in ended if run.state not in OPEN}
        left = {name: [r for r in runs if r.id not in closed] for name, runs in open_runs.items()}
        await start_next_or_end(tx, rows.values(), left, self._clock.now())
        await tx.save(rows.values())
        tx.after_commit(partial(self._count, ended))
        return [result for result in results if result.run.timer_id not in rows]

    def _end(self, tx: TimerTransaction, run: Run, timer: Timer, result: Result) -> None:
        fire, failure = run.job.fire, result.failure
        if result.too_late:
            run.attempts, run.job.history = run.attempts - 1, run.job.history[:-1]
            if run.is_disowned(timer):
                run.finish(RunState.CANCELLED, result.at)
            else:
                run.finish(RunState.SKIPPED, result.at)
                progress.note_missed(timer, result.at, fire.due_at, fire.due_at, 1, "grace")
            return
        if failure and run.state is RunState.STOPPING:
            reason = DISMISSED if run.job.dismissed else REPLACED
            run.end_attempt(result.at, result.output, Failure(reason))
            run.state = RunState.CANCELLED
            if run.job.dismissed:
                run.report_dismissal(timer)
        else:
            run.end_attempt(result.at, result.output, failure)
            if failure and isinstance(action := self._catalog.read_stored(run.job.action), Work):
                run.retry_if_allowed(action, failure)
            if run.state is RunState.RETRYING and run.is_disowned(timer):
                run.finish(RunState.CANCELLED, result.at)
            elif run.state is RunState.RETRYING and run.job.action != result.run.job.action:
                run.at = result.at  # It was corrected during the attempt.
        run.report_to(timer)
        if tx.has_events(timer):
            facts = {"fire_id": fire.id, "attempt": run.attempts}
            facts["duration_ms"] = max(result.at - run.job.history[-1].started_at, 0)
            if failure:
                facts |= {"error": run.error, "final": run.state is not RunState.RETRYING}
            tx.announce(timer, "task:failure" if failure else "task:success", result.at, **facts)

    def _count(self, ended: list[Run]) -> None:
        states = Counter(run.state for run in ended)
        self._metrics.missed += states[RunState.SKIPPED]
        self._metrics.attempts.update(
            succeeded=states[RunState.SUCCEEDED],
            retried=states[RunState.RETRYING],
            failed=states[RunState.FAILED],
        )
        for run in ended:
            if run.state is RunState.FAILED:
                log.error("run failed", **_logged(run))
            elif run.state is RunState.RETRYING:
                log.warning("run retried", **_logged(run))


def _logged(run: Run) -> dict[str, object]:
    trace = logged_trace(run.job.fire.trace)
    return {"id": run.timer_id, "attempt": run.attempts, "cause": run.error, **trace}


async def lease_to_fail(session: Session, ids: Collection[int], node: str, now: int) -> list[Run]:
    """Only a leased run can have a result. This lease ends at once, in case none is recorded."""
    runs = await session.runs.take(ids)
    for run in runs:
        run.state, run.at, run.payload = RunState.RUNNING, now, b""
        run.begin_attempt(node, now)
    await session.runs.save(runs)
    return runs


async def _add_holds(tx: TimerTransaction, results: Sequence[Result], now: int) -> None:
    holds = [
        (result.run.job.route.limit_key, result.at, failure)
        for result in results
        if (failure := result.failure) and failure.throttled
    ]
    keys, stored = {key for key, _, _ in holds}, tx.session.limiters
    # Nothing locks a missing row, so two nodes would overwrite each other's first hold.
    await stored.create(keys - (await stored.read(keys)).keys(), now)
    limiters = await stored.lock(keys)
    for key, at, failure in holds:
        limiter = limiters.setdefault(key, Limiter())
        limiter.hold(at, failure.retry_after or HOLD_MS, kept_error(failure))
    await stored.save(limiters)
