"""Timers as users see them. Encode these with msgspec: payloads are raw JSON."""

from contextlib import suppress
from typing import Any

from ..errors import Invalid
from ..schedules import format_time
from ..schedules.units import DAY
from .catalog import Catalog, join
from .shapes import TimerShape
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
        action = catalog.read_stored(spec)
        return {"type": action.type if action else None}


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
        next_at=optional_time(timer.shown_next_at),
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
    next_at, last = timer.shown_next_at, timer.progress.last_fired_at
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
