"""Timers and runs as users see them. Encode these with msgspec: payloads are raw JSON."""

from contextlib import suppress
from typing import Any

from ..errors import Invalid
from ..schedules import format_time
from .catalog import Catalog, join
from .fire import Fire
from .history import Fired
from .run import IN_LINE, OPEN, Attempt, Job, Route, Run, RunState
from .timer import Timer

View = dict[str, Any]


def optional_time(time: int | None) -> str | None:
    return None if time is None else format_time(time)


def show_action(spec: str, payload: bytes, catalog: Catalog) -> View:
    try:
        return join(spec, payload) | catalog.read(spec).masks()
    except Invalid:
        # Without the plug-in there is no telling which fields are secret.
        with suppress(Invalid):
            return {"type": catalog.read_stored(spec).type}
        return {"type": None}


def show_timer(timer: Timer, catalog: Catalog) -> View | None:
    """None for an id that has never been started."""
    if timer.state is None:
        return None
    schedule = description = action = None
    if timer.definition:
        action = show_action(timer.action, timer.payload, catalog)
        schedule = timer.schedule.as_json()
        with suppress(Exception):  # Its zone may be gone, say. `error` tells.
            description = timer.schedule.description
    return {
        "id": timer.id,
        "state": timer.state,
        "schedule": schedule,
        "description": description,
        "action": action,
        "tags": timer.tags,
        "notify": timer.notify or None,
        "note": timer.note or None,
        "next_at": optional_time(timer.next_at),
        "runs": timer.progress.runs,
        "missed": timer.progress.missed,
        "last_fired_at": optional_time(timer.progress.last_fired_at),
        "error": timer.progress.error or None,
        "created_at": optional_time(
            timer.definition.created.received if timer.definition else None
        ),
        "updated_at": optional_time(timer.updated_at if timer.definition else None),
        "version": timer.version if timer.definition else None,
    }


def export_timer(timer: Timer) -> View:
    """A live timer as the start command that recreates it, secrets included."""
    next_at, runs = timer.next_at, timer.progress.runs
    if next_at is None:  # Its last fire has a run still open, which the new store must redo.
        next_at, runs = timer.progress.last_due, max(runs - 1, 0)
    optional = {
        "tags": timer.tags,
        "paused": timer.paused,
        "notify": timer.notify,
        "note": timer.note,
    }
    return {
        "type": "start",
        "id": timer.id,
        "schedule": timer.schedule.as_json(),
        "action": join(timer.action, timer.payload),
        **{name: value for name, value in optional.items() if value},
        "restore": {"next_at": format_time(next_at), "runs": runs},
    }


def show_run(run: Run) -> View:
    job = run.job
    last = job.history[-1] if job.history else None
    return {
        "id": run.id or None,
        "timer_id": job.fire.timer_id,
        "fire_id": job.fire.id,
        "type": job.route.type,
        "target": job.route.target or None,
        "limit_key": job.route.key or job.route.target or None,
        "state": run.state.shown,
        "retrying": run.state is RunState.RETRYING,
        "role": job.route.role or None,
        "node": (last.node if last else job.route.node) or None,
        "attempts": run.attempts,
        "due_at": format_time(job.fire.due_at),
        "started_at": optional_time(last.started_at if last else None),
        "finished_at": None if run.state in OPEN else format_time(run.at),
        "next_attempt_at": format_time(run.at) if run.state in IN_LINE else None,
        "error": (last and last.error) or None,
        "output": (last and last.output) or None,
        "history": [_show_attempt(attempt) for attempt in job.history],
    }


def published_runs(timer: Timer) -> list[Run]:
    """The messages that a timer remembers publishing, in the shape of runs."""
    runs = []
    for entry in timer.history.fires:
        if not isinstance(entry, Fired) or entry.has_run:
            continue
        fired_at = entry.at
        fire = Fire(timer.id, entry.due_at, fired_at, 0, 0, False, b"", entry.trigger)
        job = Job(fire, "", Route("publish"), history=[Attempt("", fired_at, fired_at)])
        runs.append(Run(job, RunState.SUCCEEDED, fired_at, attempts=1))
    return runs


def _show_attempt(attempt: Attempt) -> View:
    return {
        "node": attempt.node or None,
        "started_at": format_time(attempt.started_at),
        "finished_at": optional_time(attempt.finished_at),
        "error": attempt.error or None,
        "output": attempt.output or None,
    }
