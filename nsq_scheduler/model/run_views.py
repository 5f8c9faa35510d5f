"""Runs, and the entries of a timer's history, as users see them."""

from collections.abc import Mapping

from ..schedules import format_time
from .fire import Fire
from .runs.run import IN_LINE, OPEN, Attempt, Job, Route, Run, RunState
from .timers.history import Commanded, Fired, Missed
from .traces import trace_id
from .views import View, optional_time


def show_run(run: Run, for_writer: bool = False) -> View:
    """The output and the path may hold a secret, so only those who may write see them."""
    job, obstacle = run.job, run.obstacle
    held_until, held_because = _hold_of(run)
    last = job.history[-1] if job.history else None
    return {
        "id": run.id or None,
        "timer_id": job.fire.timer_id,
        "fire_id": job.fire.id,
        "type": job.route.type,
        "target": job.route.target or None,
        "path": (for_writer and job.path) or None,
        "backfill": job.fire.backfill,
        "limit_key": job.route.key or job.route.target or None,
        "state": run.state.shown,
        "retrying": obstacle is not None,
        "stopping": run.state is RunState.STOPPING,
        "held_until": optional_time(held_until),
        "held_because": held_because,
        "role": job.route.role or None,
        "node": (last.node if last else job.route.node) or None,
        "attempts": run.attempts,
        "due_at": format_time(job.fire.due_at),
        "started_at": optional_time(last.started_at if last else None),
        "finished_at": None if run.state in OPEN else format_time(run.at),
        "next_attempt_at": format_time(run.at) if run.state in IN_LINE else None,
        "error": (obstacle.error if obstacle else run.error) or None,
        "output": (for_writer and last and last.output) or None,
        "history": [_show_attempt(attempt, for_writer) for attempt in job.history],
    }


def _hold_of(run: Run) -> tuple[int | None, str | None]:
    """Until when a Retry-After keeps it waiting, and why."""
    if run.state is RunState.RETRYING and run.at == run.job.held_until:
        return run.at, f"{run.error}, with a Retry-After"
    if run.obstacle and run.obstacle.held_until:
        key, error = run.job.route.limit_key, run.obstacle.hold_error
        return run.obstacle.held_until, f"{error}, which put a hold on the key {key}"
    return None, None


def show_entry(timer_id: str, entry: Commanded | Fired | Missed, runs: Mapping[str, View]) -> View:
    """An entry of a timer's history. `runs` are by fire id."""
    at = format_time(entry.at)
    if isinstance(entry, Missed):
        span = {"from": format_time(entry.since), "to": format_time(entry.until)}
        return {"kind": "missed", "at": at, **span, "count": entry.count, "why": entry.why}
    if isinstance(entry, Fired):
        fire = fire_of(timer_id, entry)
        fire_id = fire.id
        return {
            "kind": "fired",
            "at": at,
            "due_at": format_time(entry.due_at),
            "fire_id": fire_id,
            "manual": fire.manual,
            "run": runs.get(fire_id),
            "trace_id": entry.trace_id or None,
        }
    author = entry.author
    return {
        "kind": entry.kind,
        "at": at,
        "by": author.by or None,
        "reason": author.reason or None,
        "via": author.via or None,
        "token": author.token or None,
        "changed": entry.changed,
        "tag": entry.tag or None,
        "trace_id": trace_id(author.trace) or None,
    }


def fire_of(timer_id: str, entry: Fired) -> Fire:
    """Only its times and its id are known."""
    return Fire(timer_id, entry.due_at, entry.at, 0, 0, False, b"", entry.trigger)


def published_run(timer_id: str, entry: Fired) -> Run:
    """A message that was published, in the shape of a run."""
    attempts = [Attempt("", entry.at, entry.at)]
    job = Job(fire_of(timer_id, entry), "", Route("publish"), history=attempts)
    return Run(job, RunState.SUCCEEDED, entry.at, attempts=1)


def _show_attempt(attempt: Attempt, for_writer: bool) -> View:
    return {
        "node": attempt.node or None,
        "started_at": format_time(attempt.started_at),
        "finished_at": optional_time(attempt.finished_at),
        "path": (for_writer and attempt.path) or None,
        "error": attempt.error or None,
        "output": (for_writer and attempt.output) or None,
    }
