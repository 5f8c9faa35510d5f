"""A run as users see it."""

from ..schedules import format_time
from .runs.run import IN_LINE, OPEN, Attempt, Run, RunState
from .views import View, optional_time


def show_run(run: Run, with_output: bool = False) -> View:
    """Output may hold a secret, so it is left out unless it is asked for."""
    job, obstacle = run.job, run.obstacle
    held_until, held_because = _hold_of(run)
    last = job.history[-1] if job.history else None
    return {
        "id": run.id or None,
        "timer_id": job.fire.timer_id,
        "fire_id": job.fire.id,
        "type": job.route.type,
        "target": job.route.target or None,
        "path": job.path or None,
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
        "output": (with_output and last and last.output) or None,
        "history": [_show_attempt(attempt, with_output) for attempt in job.history],
    }


def _hold_of(run: Run) -> tuple[int | None, str | None]:
    """Until when a Retry-After keeps it waiting, and why."""
    if run.state is RunState.RETRYING and run.at == run.job.held_until:
        return run.at, f"{run.error}, with a Retry-After"
    if run.obstacle and run.obstacle.held_until:
        key, error = run.job.route.limit_key, run.obstacle.hold_error
        return run.obstacle.held_until, f"{error}, which put a hold on the key {key}"
    return None, None


def _show_attempt(attempt: Attempt, with_output: bool) -> View:
    return {
        "node": attempt.node or None,
        "started_at": format_time(attempt.started_at),
        "finished_at": optional_time(attempt.finished_at),
        "path": attempt.path or None,
        "error": attempt.error or None,
        "output": (with_output and attempt.output) or None,
    }
