"""A start with `if_exists: update`, which is how files and `@task` schedules declare a timer.

It says what the timer should be, and becomes whichever plain command makes it so.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from ...errors import Invalid
from ..catalog import Catalog, join
from ..masks import MASK
from ..ordering.definition import Definition
from ..ordering.instruction import PARTS, Instruction
from ..timers import merge
from ..timers.timer import Timer
from .request import Request, Status


def update(timer: Timer, request: Request, wanted: Instruction, catalog: Catalog) -> Status:
    """Sets `request.changes` if it changes a timer that exists. Raises Invalid."""
    _check(request, wanted)
    status = _update(timer, request, wanted, catalog)
    if timer.definition:
        schedule = timer.schedule
        once = schedule.after is not None or (schedule.repeats and schedule.max_runs == 1)
        timer.progress.declared_once = once
    return status


def _update(timer: Timer, request: Request, wanted: Instruction, catalog: Catalog) -> Status:
    step = _step(timer, wanted)
    if not isinstance(step, Instruction):
        return step
    if timer.definition is None:
        return merge.apply(timer, step)
    # Before the merge, which keeps the instruction and may blank its action.
    changes = _changes(timer.definition, step if step.kind == "modify" else wanted, catalog)
    state, status = timer.state, merge.apply(timer, step)
    request.changes = (
        changes if step.kind == "modify" else changes | {"state": (state, timer.state)}
    )
    return status


def _step(timer: Timer, wanted: Instruction) -> Instruction | Status:
    """The command that is needed, or the answer if none is."""
    schedule = wanted.schedule
    assert schedule is not None
    if timer.definition is None or timer.ending == "cancelled" or timer.definition.released:
        return wanted if _has_time_left(wanted) else "expired"
    if schedule == timer.schedule:
        return "unchanged" if timer.ending == "done" else _modify(timer, wanted)
    if timer.live:
        if _has_time_left(wanted):
            return _modify(timer, wanted)
        return Instruction(wanted.stamp, "cancel", author=wanted.author)
    if schedule.repeats and timer.schedule.repeats:
        wanted.runs = timer.progress.runs  # Another hour for a used-up plan gives it no more runs.
    return wanted if _has_time_left(wanted) else "expired"


def _has_time_left(wanted: Instruction) -> bool:
    schedule, now = wanted.schedule, wanted.stamp.received
    assert schedule is not None
    first = schedule.first_time(now)
    if first is None:
        # One that never had a time is not over but wrong, and the merge refuses it.
        return not schedule.repeats or schedule.first_time(0) is None
    return first >= now and not (schedule.max_runs and wanted.runs >= schedule.max_runs)


def _modify(timer: Timer, wanted: Instruction) -> Instruction | Status:
    modify = Instruction(wanted.stamp, "modify")
    if wanted.schedule != timer.schedule:
        modify.schedule = wanted.schedule
    if not _has_action(timer, wanted):
        modify.action, modify.payload = wanted.action, wanted.payload
    if set(wanted.tags or ()) != set(timer.tags):
        modify.tags = wanted.tags or ()
    if (wanted.notify or "") != timer.notify:
        modify.notify = wanted.notify or ""
    if (wanted.note or "") != timer.note:
        modify.note = wanted.note or ""
    if timer.live and wanted.paused != timer.paused:
        modify.paused = wanted.paused
    if modify == Instruction(wanted.stamp, "modify"):
        return "unchanged"
    modify.author = wanted.author
    return modify


def _has_action(timer: Timer, wanted: Instruction) -> bool:
    assert wanted.action is not None
    if wanted.action == timer.action and wanted.payload == timer.payload:
        return True
    return _action(wanted.action, wanted.payload) == _action(timer.action, timer.payload)


def _action(spec: str, payload: bytes) -> dict[str, Any]:
    """Without the white space in a message, which no file keeps as it was sent."""
    fields = join(spec, payload)
    if "message" in fields:
        fields["message"] = Raw(msgspec.json.format(payload, indent=-1))
    return fields


def _changes(old: Definition, new: Instruction, catalog: Catalog) -> dict[str, tuple[Any, Any]]:
    """By dotted path, the old and the new value of each field, among the parts that `new` gives."""
    parts = [part for part in PARTS if getattr(new, part) is not None]
    before, after = (
        dict(_flat({part: _part(each, part) for part in parts})) for each in (old, new)
    )
    paths = [path for path in before | after if before.get(path) != after.get(path)]
    if new.action is not None:
        before |= _masks(old.action, before, catalog)
        after |= _masks(new.action, after, catalog)
    return {path: (before.get(path), after.get(path)) for path in paths}


def _part(holder: Any, part: str) -> object:
    if part == "action":
        return _action(holder.action, holder.payload)
    value = getattr(holder, part)
    return value.as_json() if part == "schedule" else None if value == "" else value


def _masks(spec: str, paths: Iterable[str], catalog: Catalog) -> dict[str, object]:
    try:
        return dict(_flat(catalog.read(spec).masks(), "action."))
    except Invalid:  # Without the plug-in there is no telling which fields are secret.
        return {path: MASK for path in paths if path.startswith("action.")}


def _flat(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _check(request: Request, wanted: Instruction) -> None:
    if request.sender.via == "bus":
        raise Invalid("if_exists", "update is for HTTP; the bus keeps no order to compare in")
    if wanted.next_at is not None or wanted.runs:
        raise Invalid("restore", "cannot go with update, which keeps the timer's own progress")
