"""Timers and runs as users see them. Encode these with msgspec: payloads are raw JSON."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..errors import Invalid
from ..schedules import format_time
from ..schedules.units import DAY
from .catalog import Catalog, join
from .fire import Fire
from .runs.run import IN_LINE, OPEN, Attempt, Job, Route, Run, RunState
from .shapes import TimerShape
from .timers.history import Commanded, Fired, Missed
from .timers.progress import was_dropped
from .timers.timer import Timer

View = dict[str, Any]
ShownTimer = TimerShape[str, Any]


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


def show_timer(timer: Timer, catalog: Catalog) -> ShownTimer | None:
    """None for an id that has never been started."""
    state, progress = timer.state, timer.progress
    if state is None:
        return None
    schedule = description = action = created_at = updated_at = version = None
    if timer.definition:
        action = show_action(timer.action, timer.payload, catalog)
        schedule, version = timer.schedule.as_json(), timer.version
        created_at, updated_at = timer.definition.created.received, timer.updated_at
        with suppress(Exception):  # Its zone may be gone, say. `error` tells.
            description = timer.schedule.description
    return TimerShape(
        id=timer.id,
        state=state,
        schedule=schedule,
        description=description,
        action_fields=action,
        tags=list(timer.tags),
        notify=timer.notify or None,
        note=timer.note or None,
        next_at=optional_time(timer.next_at),
        runs=progress.runs,
        missed=progress.missed,
        last_fired_at=optional_time(progress.last_fired_at),
        error=progress.error or None,
        created_at=optional_time(created_at),
        updated_at=optional_time(updated_at),
        version=version,
        released=bool(timer.definition and timer.definition.released),
        again_same_day=again_same_day(timer),
        owner=timer.owner or None,
        dropped=was_dropped(timer),
    )


def again_same_day(timer: Timer) -> bool:
    """Moving a daily 06:00 to 07:00 at 06:30 fires twice that day, and users should be told."""
    next_at, last = timer.next_at, timer.progress.last_fired_at
    if next_at is None or last is None or not timer.schedule.repeats:
        return False
    zone = timer.schedule.zone
    return zone.wall(next_at) // DAY == zone.wall(last) // DAY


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
        "owner": timer.owner,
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


def show_entry(timer_id: str, entry: Commanded | Fired | Missed, runs: Mapping[str, Run]) -> View:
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
            "run": show_run(runs[fire_id]) if fire_id in runs else None,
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
    }


def fire_of(timer_id: str, entry: Fired) -> Fire:
    """Only its times and its id are known."""
    return Fire(timer_id, entry.due_at, entry.at, 0, 0, False, b"", entry.trigger)


def published_run(timer_id: str, entry: Fired) -> Run:
    """A message that was published, in the shape of a run."""
    attempts = [Attempt("", entry.at, entry.at)]
    job = Job(fire_of(timer_id, entry), "", Route("publish"), history=attempts)
    return Run(job, RunState.SUCCEEDED, entry.at, attempts=1)


def _show_attempt(attempt: Attempt) -> View:
    return {
        "node": attempt.node or None,
        "started_at": format_time(attempt.started_at),
        "finished_at": optional_time(attempt.finished_at),
        "error": attempt.error or None,
        "output": attempt.output or None,
    }
