"""What a new schedule, a pause or a resume does to the times of a live timer."""

from msgspec.structs import replace

from ...schedules import Schedule
from ...schedules.units import DAY
from .definition import Definition, OwedSpan
from .instruction import Instruction

#: A window and business days are taken to move no time further than this.
MOVED_MS = 10 * DAY
#: A schedule with so many times within that reach is more often than hourly, and just goes on.
MAX_MOVED_TIMES = 500


def set_schedule(new: Definition, old: Definition, command: Instruction) -> None:
    """Give `new`, a copy of `old`, the schedule of a start or modify."""
    schedule = meant_schedule(old, command)
    if schedule.repeats:
        if schedule == old.schedule:
            return
        first_at = _next_repeat(old, schedule, command)
    else:
        # A one-shot that has fired is still live while its run is open.
        if old.schedule.repeats or (old.first_at is not None and old.first_at <= command.last_due):
            new.waiting_since = command.stamp.received
        first_at = _due_time(old, schedule, command, new.waiting_since)
    if _is_same_one_shot(old.schedule, schedule, command):
        new.first_at = first_at  # `planned` stays, as `after` counts from it.
    elif schedule.repeats or old.schedule.repeats or first_at != old.first_at:
        _keep_owed_times(new, command.stamp.received)
        new.first_at, new.planned_by = first_at, command.stamp
    if schedule.start_at != old.schedule.start_at or schedule.end_at != old.schedule.end_at:
        new.instants = command.instants
    new.schedule = schedule


def set_paused(new: Definition, paused: bool, at: int) -> None:
    if paused == new.paused:
        return
    _keep_owed_times(new, at)
    new.paused = paused
    if not paused:
        new.resumed_at = at
    if new.schedule.repeats and new.first_at is not None and new.first_at < at:
        new.first_at = new.schedule.next_time(at - 1, new.first_at)


def meant_schedule(old: Definition, command: Instruction) -> Schedule:
    """The command's schedule, in which an unedited `start_at` or `end_at` keeps its wall time.

    Both are stored and shown as instants, so a new zone would otherwise change their wall times.
    """
    given, stored = command.schedule, old.schedule
    assert given is not None
    if command.instants is None or _pattern(given) != _pattern(stored):
        return given
    # A file or a service goes on sending the instants from before the zone changed.
    sent_before = old.instants or (None, None)
    kept = {}
    for name, sent, before in zip(
        ("start_at", "end_at"), command.instants, sent_before, strict=True
    ):
        time = getattr(stored, name)
        if sent is not None and time is not None and sent in (time, before):
            same_zone = given.timezone == stored.timezone
            kept[name] = time if same_zone else given.zone.instant(stored.zone.wall(time))
    return replace(given, **kept)


def is_over_too(finished: Schedule, other: Schedule) -> bool:
    """Whether `other` differs at most in how its times fire, and so adds no time."""
    if not other.repeats:
        # A window or business days only move that one time.
        return (finished.at, finished.after) == (other.at, other.after)
    same_end = finished.end_at == other.end_at and finished.max_runs == other.max_runs
    return same_end and _same_times(finished, other)


def _same_times(one: Schedule, other: Schedule) -> bool:
    """Whether they differ at most in when they end and in how their times fire."""
    return _pattern(one) == _pattern(other) and other == replace(
        one,
        end_at=other.end_at,
        max_runs=other.max_runs,
        jitter=other.jitter,
        misfire=other.misfire,
        grace=other.grace,
    )


def _pattern(schedule: Schedule) -> tuple[object, ...]:
    return schedule.every, schedule.cron, schedule.rrule


def _next_repeat(old: Definition, schedule: Schedule, command: Instruction) -> int | None:
    at, before, grid = command.stamp.received, old.schedule, old.first_at
    if grid is not None and _same_times(before, schedule):
        is_pending = at <= grid <= (schedule.end_at or grid)
        return grid if is_pending else schedule.next_time(max(at, grid) - 1, grid)
    if command.next_at is not None:
        return command.next_at
    if not schedule.every and _same_times(_unmoved(before), _unmoved(schedule)):
        return _next_moved(old, schedule, at)
    same_pattern = _pattern(before) == _pattern(schedule)
    if grid is not None and same_pattern and schedule.every and schedule.start_at is None:
        return schedule.next_time(at, grid)
    if same_pattern and schedule.timezone != before.timezone and not _is_hourly(schedule, at):
        # Further west, the clocks have yet to show some of the wall times that have fired.
        return schedule.first_time(at, schedule.zone.instant(_wall_reached(old, at)))
    return schedule.first_time(at)


def _unmoved(schedule: Schedule) -> Schedule:
    return replace(schedule, window="", calendar="")


def _next_moved(old: Definition, schedule: Schedule, at: int) -> int | None:
    """Another window or other business days move the same times, so each still fires once."""
    before, first = old.schedule, schedule.first_time(at)
    times = _unmoved(schedule).times_between(at - MOVED_MS, at + MOVED_MS, at, MAX_MOVED_TIMES)
    if old.first_at is None or len(times) == MAX_MOVED_TIMES:
        return first
    moves = [(before.place(time), schedule.place(time)) for time in times]
    if at <= old.first_at != before.next_time(old.first_at - 1, at):
        moves.append((old.first_at, at))  # An earlier edit has kept it waiting.
    over, coming = set(), set()
    for was, new in moves:
        if was and (before.start_at or 0) <= was < max(at, old.first_at):
            over.add(new)
        elif new and new > at:
            coming.add(new)
        elif was and new and was >= at:
            coming.add(_as_soon_as_open(schedule, at, was))
    while first is not None and first in over and first not in coming:
        first = schedule.next_time(first, first)
    in_bounds = [t for t in coming if (schedule.start_at or t) <= t <= (schedule.end_at or t)]
    return min(filter(None, [first, *in_bounds]), default=None)


def _as_soon_as_open(schedule: Schedule, at: int, was: int) -> int:
    """For a time that was waiting until `was`, and that an edit has moved into the past."""
    time = schedule.place(at)
    return time if time is not None and time >= at else was


def _is_hourly(schedule: Schedule, at: int) -> bool:
    """Such a schedule is meant to go on, and not to fall silent for hours in a new zone."""
    return schedule.series.count(at, at + DAY, at) >= 24


def _due_time(
    old: Definition, schedule: Schedule, command: Instruction, waiting_since: int
) -> int | None:
    if command.next_at is not None:
        return command.next_at
    at, before = command.stamp.received, old.schedule
    is_same = _is_same_one_shot(before, schedule, command)
    if is_same and _same_times(before, schedule):
        return old.first_at
    counts_from = max(old.planned, old.stamp).received if is_same else at
    if schedule.max_wait and schedule.after is not None:
        latest = (waiting_since or old.created.received) + schedule.max_wait
        counts_from = min(counts_from, latest - schedule.after)
    # If that time falls on a closed day and is skipped, it counts anew.
    time = schedule.first_time(counts_from) or schedule.first_time(at)
    if is_same and time and old.first_at and time < at:
        return old.first_at if old.first_at < at else _as_soon_as_open(schedule, at, old.first_at)
    return time


def _is_same_one_shot(before: Schedule, schedule: Schedule, command: Instruction) -> bool:
    """Whether the command keeps its `at` or its delay, and changes at most where that is moved."""
    if schedule.repeats or command.next_at is not None or not is_over_too(before, schedule):
        return False
    return schedule.after is None or (command.kind == "modify" and schedule != before)


def _keep_owed_times(new: Definition, at: int) -> None:
    """The schedule stops running at `at`. Its earlier times still fire, if they have not yet."""
    if _has_come(new, at):
        schedule = new.schedule
        assert new.first_at is not None
        span = OwedSpan(replace(schedule, end_at=min(at - 1, schedule.end_at or at)), new.first_at)
        new.owed, new.wall_reached = (*new.owed, span), _wall_reached(new, at)


def _wall_reached(definition: Definition, at: int) -> int:
    if not _has_come(definition, at):
        return definition.wall_reached
    return max(definition.wall_reached, definition.schedule.zone.wall(at - 1))


def _has_come(definition: Definition, at: int) -> bool:
    """Whether a time of a running, repeating schedule has come since it was set or resumed."""
    first_at = definition.first_at
    running = definition.schedule.repeats and not definition.paused
    return running and first_at is not None and first_at < at
