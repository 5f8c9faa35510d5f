"""What commands make of a timer when they come in stamp order. `journal` deals with disorder."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ...schedules import Schedule
from .instruction import Instruction
from .stamp import Stamp

Ending = Literal["done", "failed", "cancelled"]


class OwedSpan(Struct, frozen=True, array_like=True, gc=False):
    """The times that a repeating schedule reached before it was paused or changed."""

    #: Its `end_at` is the end of the span.
    schedule: Schedule
    first_at: int
    #: False once a start has begun the run count again.
    counts: bool = True


class Definition(Struct, array_like=True, gc=False):
    """Stored: see `record`."""

    #: Of the start in force.
    stamp: Stamp
    schedule: Schedule
    #: JSON, with a blank in place of the payload.
    action: str
    payload: bytes
    #: The first time since the schedule was set or resumed. It also fixes the grid of `every`.
    first_at: int | None
    tags: tuple[str, ...] = ()
    notify: str = ""
    note: str = ""
    paused: bool = False
    ending: Ending | None = None
    ended_at: int = 0
    #: Each of these three is None where it is `stamp`. Read `planned`, `began` and `created`.
    planned_by: Stamp | None = None
    began_by: Stamp | None = None
    created_by: Stamp | None = None
    resumed_at: int = 0
    #: Oldest first. They fire before `first_at` does.
    owed: tuple[OwedSpan, ...] = ()
    #: The run count that it began with.
    restored_runs: int = 0
    #: Cancelled after it was done, so that a start with the same schedule begins again.
    released: bool = False

    @property
    def planned(self) -> Stamp:
        """Of the command that set the schedule."""
        return self.planned_by or self.stamp

    @property
    def began(self) -> Stamp:
        """Of the start that began the run count."""
        return self.began_by or self.stamp

    @property
    def created(self) -> Stamp:
        """Of the start since which the timer has been live without a break."""
        return self.created_by or self.stamp


def after(old: Definition | None, step: Instruction) -> Definition | None:
    """The definition that follows. `old` is not changed, and is the result if nothing happens."""
    if step.kind == "start":
        return _start(old, step)
    if step.kind == "keep":
        live = old and (old.ending is None or _ended_after(old, step.stamp))
        return old if live else _start(old, step)
    if old is None or (step.tag and step.tag not in old.tags):
        return old
    if step.kind == "modify":
        return _modify(old, step)
    if step.kind == "cancel":
        return _cancel(old, step.stamp)
    assert step.ran_out
    planned, ended_at = step.ran_out
    return old if old.planned > planned else replace(old, ending=step.kind, ended_at=ended_at)


def first_definition(start: Instruction) -> Definition:
    schedule, first_at = start.schedule, start.next_at
    assert schedule is not None and start.action is not None
    return Definition(
        start.stamp,
        schedule,
        start.action,
        start.payload,
        schedule.first_time(start.stamp.received) if first_at is None else first_at,
        start.tags or (),
        start.notify or "",
        start.note or "",
        bool(start.paused),
        restored_runs=start.runs,
    )


def changed_parts(old: Definition, new: Definition) -> tuple[str, ...]:
    moved = old.planned != new.planned and old.first_at != new.first_at
    differences = (
        (moved or old.schedule != new.schedule) and "schedule",
        (old.action != new.action or old.payload != new.payload) and "action",
        old.tags != new.tags and "tags",
        old.notify != new.notify and "notify",
        old.note != new.note and "note",
        old.paused != new.paused and "paused",
    )
    return tuple([part for part in differences if part])


def _start(old: Definition | None, start: Instruction) -> Definition:
    new = first_definition(start)
    if old is None:
        return new
    if old.ending:
        return old if _stays_over(old, start) else new
    new.created_by = old.created
    schedule = new.schedule
    if schedule == old.schedule and (schedule.repeats or new.first_at == old.first_at):
        new.planned_by, new.began_by, new.restored_runs = old.planned, old.began, old.restored_runs
        new.first_at, new.owed, new.resumed_at = old.first_at, old.owed, old.resumed_at
        new.paused = old.paused
        if start.paused or not schedule.repeats:
            _set_paused(new, bool(start.paused), start.stamp.received)
    else:
        new.owed = tuple(map(_uncounted, _owed_by(old, start.stamp.received)))
    return new


def _stays_over(old: Definition, start: Instruction) -> bool:
    """A start that is sent at every deploy must not run a finished schedule again."""
    schedule = old.schedule
    if old.ending == "cancelled" or old.released or start.schedule != schedule:
        return False
    if start.next_at is not None and start.next_at <= old.ended_at:
        return True  # A backup, from before this time fired.
    return schedule.after is None and schedule.max_runs != 1


def _modify(old: Definition, modify: Instruction) -> Definition:
    schedule, at = modify.schedule, modify.stamp.received
    # A failed one-shot can be corrected before its run is retried.
    if old.ending and (old.ending != "failed" or schedule or modify.paused is not None):
        return old
    new = replace(old)
    if schedule and (schedule != old.schedule or schedule.after is not None):
        new.owed = _owed_by(old, at)
        new.schedule, new.planned_by, new.first_at = schedule, modify.stamp, schedule.first_time(at)
    if modify.action is not None:
        new.action, new.payload = modify.action, modify.payload
    if modify.tags is not None:
        new.tags = modify.tags
    if modify.notify is not None:
        new.notify = modify.notify
    if modify.note is not None:
        new.note = modify.note
    if modify.paused is not None:
        _set_paused(new, modify.paused, at)
    return new


def _set_paused(new: Definition, paused: bool, at: int) -> None:
    if paused == new.paused:
        return
    new.owed, new.paused = _owed_by(new, at), paused
    if not paused:
        new.resumed_at = at
    if new.schedule.repeats and new.first_at is not None and new.first_at < at:
        new.first_at = new.schedule.next_time(at - 1, new.first_at)


def _cancel(old: Definition, stamp: Stamp) -> Definition:
    # A failed run can still be retried, so a cancel is never too late for it.
    if old.ending == "cancelled" or (old.ending == "done" and _ended_after(old, stamp)):
        return old
    if old.ending == "done" and (old.schedule.max_runs or 1) == 1:
        return replace(old, released=True)
    return replace(old, ending="cancelled", ended_at=stamp.received, owed=())


def _ended_after(old: Definition, stamp: Stamp) -> bool:
    """Whether the command was sent before the last fire and came after it. Fires are final."""
    return old.ending in ("done", "failed") and stamp.received < old.ended_at


def _owed_by(old: Definition, at: int) -> tuple[OwedSpan, ...]:
    """What is owed if the schedule stops running at this time."""
    schedule, first_at = old.schedule, old.first_at
    if old.paused or not schedule.repeats or first_at is None or first_at >= at:
        return old.owed
    return (
        *old.owed,
        OwedSpan(replace(schedule, end_at=min(at - 1, schedule.end_at or at)), first_at),
    )


def _uncounted(span: OwedSpan) -> OwedSpan:
    schedule = span.schedule
    if schedule.max_runs:
        # With its run count gone, it could fire too often. Its times are reported as missed.
        schedule = replace(schedule, misfire="skip", grace=0, jitter=0, max_runs=None)
    return OwedSpan(schedule, span.first_at, counts=False)
