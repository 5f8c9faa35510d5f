"""How each command changes a definition, if commands come in stamp order.

A start and a modify of a live timer follow one rule: only what differs changes.
"""

from msgspec.structs import replace

from ...schedules import Schedule
from . import timing
from .definition import MAX_TAGS, Definition
from .instruction import Instruction
from .stamp import Stamp


def after(old: Definition | None, command: Instruction) -> Definition | None:
    """The definition that follows. `old` is not changed, and is the result if nothing happens."""
    kind = command.kind
    if kind == "start" or kind == "keep":
        if old is None:
            return _first(command)
        if kind == "keep" and (old.ending is None or _fired_after(old, command.stamp)):
            return old
        return _start_finished(old, command) if old.ending else _start_live(old, command)
    if old is None or (command.tag and command.tag not in old.tags):
        return old
    if kind == "modify":
        return _modify(old, command)
    if kind == "erase":
        return None
    if kind == "cancel":
        return _cancel(old, command.stamp)
    assert command.ran_out
    planned, ended_at = command.ran_out
    return old if old.planned > planned else replace(old, ending=kind, ended_at=ended_at)


def continues_plan(finished: Definition, schedule: Schedule) -> bool:
    """Whether this schedule would go on from the run count of a timer that has finished."""
    if finished.ending == "cancelled" or finished.released:
        return False
    return schedule.repeats and finished.schedule.repeats and bool(finished.schedule.max_runs)


def _first(start: Instruction) -> Definition:
    schedule, first_at = start.schedule, start.next_at
    assert schedule is not None and start.action is not None
    new = Definition(
        start.stamp,
        schedule,
        start.action,
        start.payload,
        schedule.first_time(start.stamp.received) if first_at is None else first_at,
        start.tags or (),
        start.notify or "",
        start.note or "",
        bool(start.paused),
    )
    new.restored_runs, new.owner, new.instants = start.runs, start.owner or "", start.instants
    new.trace = start.trace or ""
    return new


def _start_live(old: Definition, start: Instruction) -> Definition:
    assert start.action is not None
    new = replace(old)
    new.planned_by, new.began_by = old.planned, old.began
    new.created_by, new.counted_by = old.created, old.counted
    new.stamp, new.action, new.payload = start.stamp, start.action, start.payload
    new.tags, new.notify, new.note = start.tags or (), start.notify or "", start.note or ""
    new.owner, new.trace = start.owner or old.owner, start.trace or ""
    _keep_owner_tag(new, old)
    timing.set_schedule(new, old, start)
    if new.planned_by == start.stamp:
        new.restored_runs = max(old.restored_runs, start.runs)
        if not (old.schedule.repeats and new.schedule.repeats):
            new.planned_by = new.began_by = None
    if start.paused:
        timing.set_paused(new, True, start.stamp.received)
    return new


def _start_finished(old: Definition, start: Instruction) -> Definition:
    """A start that is sent at every deploy must not run a finished schedule again."""
    if old.ending == "cancelled" or old.released:
        return _first(start)
    schedule = timing.meant_schedule(old, start)
    # These mean "once more, from now".
    once_more = schedule.after is not None or (schedule.repeats and schedule.max_runs == 1)
    from_old_backup = start.next_at is not None and start.next_at <= old.ended_at
    if timing.is_over_too(old.schedule, schedule) and (from_old_backup or not once_more):
        return old
    new = _first(start)
    if start.owner is None:
        new.owner = old.owner
        _keep_owner_tag(new, old)
    if continues_plan(old, schedule) and not once_more:
        new.counted_by = old.counted
    return new


def _modify(old: Definition, modify: Instruction) -> Definition:
    if old.ending and not _may_change_finished(old, modify):
        return old
    new = replace(old)
    if modify.schedule is not None:
        timing.set_schedule(new, old, modify)
    if modify.action is not None:
        new.action, new.payload = modify.action, modify.payload
    if modify.tags is not None:
        new.tags = modify.tags
    if modify.notify is not None:
        new.notify = modify.notify
    if modify.note is not None:
        new.note = modify.note
    if modify.owner is not None:
        new.owner = modify.owner
    _keep_owner_tag(new, old)
    if modify.trace is not None:
        new.trace = modify.trace
    if modify.paused is not None:
        timing.set_paused(new, modify.paused, modify.stamp.received)
    return new


def _keep_owner_tag(new: Definition, old: Definition) -> None:
    """An owner finds its timers by the tag of its name, so an edit by hand leaves that tag."""
    lost = new.owner == old.owner and old.owner in old.tags and old.owner not in new.tags
    if lost and len(new.tags) < MAX_TAGS:
        new.tags = (*new.tags, old.owner)


def _may_change_finished(old: Definition, modify: Instruction) -> bool:
    """A failed timer can be corrected for its retry, and a done one can pass to another owner."""
    if old.ending == "cancelled" or modify.schedule or modify.paused is not None:
        return False
    return old.ending == "failed" or (modify.owner is not None and modify.action is None)


def _cancel(old: Definition, stamp: Stamp) -> Definition:
    # A failed run can still be retried, so a cancel is never too late for it.
    if old.ending == "cancelled" or (old.ending == "done" and _fired_after(old, stamp)):
        return old
    if old.ending == "done" and (old.schedule.max_runs or 1) == 1:
        return replace(old, released=True)
    return replace(old, ending="cancelled", ended_at=stamp.received, owed=())


def _fired_after(old: Definition, stamp: Stamp) -> bool:
    """Whether the timer's last fire came after this command was sent. No fire is undone."""
    return old.ending in ("done", "failed") and stamp.received < old.ended_at
