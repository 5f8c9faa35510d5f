"""A start with `if_exists: update`, which is how files and `@task` schedules declare a timer.

It becomes a modify of the parts that differ, or a start if the timer is not live. So it can be sent
any number of times: unlike a start, it does not count an `after` anew or fire a time that is past.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from ...errors import Invalid
from ..catalog import Catalog, join
from ..masks import MASK
from ..ordering.definition import MAX_TAGS, Definition, changed_parts
from ..ordering.instruction import Instruction
from ..ordering.rules import after, continues_plan
from ..ordering.timing import is_over_too, meant_schedule
from ..timers import merge
from ..timers.timer import Timer
from ..views import again_same_day, optional_time
from .request import Request, Status

#: By dotted path, the old and the new value of a field.
Changes = dict[str, tuple[Any, Any]]


def update(timer: Timer, request: Request, wanted: Instruction, catalog: Catalog) -> Status:
    """Sets `request.changes` if it changes a timer that exists. Raises Invalid."""
    _check(request, wanted)
    wanted.owner = wanted.owner or ""  # To name none is to have none, not to keep the old one.
    check_owner(timer, request, wanted.owner)
    add_owner_tag(timer, wanted)
    old, step = timer.definition, _step(timer, wanted)
    if not isinstance(step, Instruction):
        status = step
    elif old is None:
        status = merge.apply(timer, step)
    else:
        before = _outlook(timer)
        status = merge.apply(timer, step)
        changes = request.changes = _changes(old, timer.defined, catalog)
        if step.kind != "modify" or step.schedule:
            changes |= {k: (before[k], v) for k, v in _outlook(timer).items() if v != before[k]}
        if step.kind != "modify":
            changes["state"] = old.ending or ("paused" if old.paused else "scheduled"), timer.state
    if timer.definition:
        schedule = timer.schedule
        once = schedule.after is not None or (schedule.repeats and schedule.max_runs == 1)
        timer.progress.declared_once = once
    return status


def _step(timer: Timer, wanted: Instruction) -> Instruction | Status:
    """The command that is needed, or the answer if none is."""
    old = timer.definition
    if old is None or old.ending == "cancelled" or old.released:
        return wanted if _has_time_left(wanted) else "expired"
    schedule = meant_schedule(old, wanted)
    if old.ending is None:
        if schedule == old.schedule or _has_time_left(wanted, old):
            return _modify(timer, wanted, schedule != old.schedule)
        return Instruction(wanted.stamp, "cancel", author=wanted.author)
    if is_over_too(old.schedule, schedule):
        return _modify(timer, wanted, False)
    runs = timer.progress.runs if continues_plan(old, schedule) else 0
    used_up = schedule.max_runs is not None and runs >= schedule.max_runs
    return wanted if _has_time_left(wanted) and not used_up else "expired"


def _has_time_left(wanted: Instruction, live: Definition | None = None) -> bool:
    new, now = after(live, wanted), wanted.stamp.received
    assert new
    if new.first_at is None:
        # One that never had a time is not over but wrong, and the merge refuses it.
        return not new.schedule.repeats or new.schedule.first_time(0) is None
    still_pending = live is not None and new.first_at == live.first_at
    return new.first_at >= now or still_pending or new.schedule.after is not None


def _modify(timer: Timer, wanted: Instruction, with_schedule: bool) -> Instruction | Status:
    modify = Instruction(wanted.stamp, "modify")
    if wanted.owner != timer.owner:
        modify.owner = wanted.owner
    if with_schedule:
        modify.schedule, modify.instants = wanted.schedule, wanted.instants
    if timer.ending != "done":
        if not _has_action(timer, wanted):
            modify.action, modify.payload = wanted.action, wanted.payload
        if (wanted.notify or "") != timer.notify:
            modify.notify = wanted.notify or ""
        if (wanted.note or "") != timer.note:
            modify.note = wanted.note or ""
    # An owner finds its timers by a tag, so a done timer takes the tags along with an owner.
    takes_tags = timer.ending != "done" or modify.owner
    if takes_tags and set(wanted.tags or ()) != set(timer.tags):
        modify.tags = wanted.tags or ()
    if timer.live and wanted.paused != timer.paused:
        modify.paused = wanted.paused
    if modify == Instruction(wanted.stamp, "modify"):
        return "unchanged"
    modify.author, modify.trace = wanted.author, wanted.trace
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


def _outlook(timer: Timer) -> dict[str, Any]:
    return {"next_at": optional_time(timer.next_at), "again_same_day": again_same_day(timer)}


def _changes(old: Definition, new: Definition, catalog: Catalog) -> Changes:
    parts = changed_parts(old, new)
    was, now = (dict(_flat({part: _part(each, part) for part in parts})) for each in (old, new))
    paths = [path for path in was | now if was.get(path) != now.get(path)]
    if "action" in parts:
        was |= _masks(old.action, was, catalog)
        now |= _masks(new.action, now, catalog)
    return {path: (was.get(path), now.get(path)) for path in paths}


def _part(definition: Definition, part: str) -> object:
    if part == "action":
        return _action(definition.action, definition.payload)
    value = getattr(definition, part)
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


def check_owner(timer: Timer, request: Request, owner: str) -> None:
    """Raises Invalid if the command would take the timer from its owner without saying so."""
    via = request.sender.via
    if owner and not request.direct:
        raise Invalid("owner", "is for HTTP; on the bus it could arrive out of order")
    # A task's id is its own, whatever a file says.
    adopts = getattr(request.command, "adopt", None) or via == "task"
    if timer.owner not in ("", owner) and not adopts:
        advice = 'to take it over, give --adopt or "adopt": true'
        raise Invalid("owner", f"the timer belongs to {timer.owner!r}; {advice}")


def add_owner_tag(timer: Timer, new: Instruction) -> None:
    """An owner finds its timers by the tag of its name. Raises Invalid if that has no room."""
    owner = timer.owner if new.owner is None else new.owner
    tags = timer.tags if new.kind == "modify" and new.tags is None else new.tags or ()
    if not owner or owner in tags:
        return
    if len(tags) >= MAX_TAGS:
        if new.owner or new.tags:
            raise Invalid("tags", f"at most {MAX_TAGS}, counting the owner's name {owner!r}")
    elif new.owner:  # Else the merge keeps the tag, by the owner at the command's own time.
        new.tags = (*tags, owner)


def _check(request: Request, wanted: Instruction) -> None:
    if request.sender.via in ("bus", "table"):
        raise Invalid("if_exists", "update is for HTTP; on the bus it could arrive out of order")
    if wanted.next_at is not None or wanted.runs:
        raise Invalid("restore", "cannot go with update, which keeps the timer's own progress")
