"""Moves a timer along its schedule. Every function changes the timer in place."""

from collections.abc import Callable

from msgspec.structs import replace

from ...schedules import Schedule
from ..fire import Fire
from ..ordering.definition import Definition
from ..ordering.instruction import Instruction
from ..ordering.journal import Journal
from ..ordering.stamp import IN_TIME_MS, Stamp
from ..traces import trace_id
from .history import Fired, Missed, Why
from .timer import Progress, Timer
from .triggers import PendingTrigger

#: A time may fire this late although its window has closed meanwhile.
WINDOW_GRACE_MS = 60_000


def follow(timer: Timer, old: Definition | None) -> None:
    """Adjust the progress to a definition that has changed. No fire is undone."""
    new, progress = timer.defined, timer.progress
    if old is None:
        progress.runs, progress.error, progress.deferred_until = new.restored_runs, "", 0
    else:
        if timer.work.busy or timer.work.has_failed_runs:
            _call_off_cancelled_runs(timer, old)
        if new.ending in ("done", "failed"):
            return
        if _has_had_its_fire(timer, old):
            progress.next_at = None
            return
        _recount(timer, old)
        if new.planned != old.planned:
            progress.error = ""
        if new.planned != old.planned or new.schedule != old.schedule:
            progress.deferred_until = 0
    progress.next_at = _next_time(new, progress)


def _call_off_cancelled_runs(timer: Timer, old: Definition) -> None:
    """After a cancel, runs that are waiting do not start, and failed ones cannot be retried."""
    new, progress, work = timer.defined, timer.progress, timer.work
    # A late cancel may lie between two starts. If the second has fired already, it will not fire
    # again, so its run must go on.
    fired_since_restart = (
        old.stamp >= new.created
        and progress.runs > old.restored_runs
        and (progress.last_fired_at or 0) >= new.created.received
    )
    restarted = not old.ending and new.created > old.created
    if new.ending == "cancelled" or new.released or (restarted and not fired_since_restart):
        work.busy = False
        work.generation += 1
    elif old.created < new.created <= old.stamp:
        work.called_off_before = new.created.received


def _recount(timer: Timer, old: Definition) -> None:
    new, progress, journal = timer.defined, timer.progress, timer.journal
    assert journal
    if new.counted > old.counted:
        if progress.runs and old.ending != "done":
            journal.dropped_runs = progress.runs, old.counted
        progress.runs = progress.missed = 0
    elif journal.dropped_runs and new.counted <= journal.dropped_runs[1]:
        progress.runs += journal.dropped_runs[0]
        journal.dropped_runs = None
    if progress.runs < new.restored_runs:
        progress.runs = new.restored_runs


def _has_had_its_fire(timer: Timer, old: Definition) -> bool:
    """Whether it is a one-shot that would only repeat a fire."""
    new, progress = timer.defined, timer.progress
    if new.schedule.repeats:
        return False
    # A fire whose run a cancel has called off cannot stand for that of a later start.
    called_off = old.ending == "cancelled" and timer.work.generation > 0
    fired_since_sent = (
        new.first_at == progress.last_due
        and new.planned.received <= (progress.last_fired_at or 0)
        and not called_off
    )
    if progress.next_at is None:
        return fired_since_sent or new.planned <= old.planned
    return fired_since_sent and new.first_at != old.first_at


def _next_time(definition: Definition, progress: Progress) -> int | None:
    """The earliest time that is not over. It drops the owed spans that are."""
    while definition.owed:
        span = definition.owed[0]
        if (time := _next_of(span.schedule, span.first_at, progress)) is not None:
            return time
        definition.owed = definition.owed[1:]
    return _next_of(definition.schedule, definition.first_at, progress)


def _next_of(schedule: Schedule, first_at: int | None, progress: Progress) -> int | None:
    if first_at is None or not schedule.repeats:
        return first_at
    if schedule.max_runs and progress.runs >= schedule.max_runs:
        return None
    reached = progress.reached
    return first_at if first_at > reached else schedule.next_time(reached, first_at)


def used_up(timer: Timer) -> bool:
    """Whether it has had all its runs, and would have more if it were purged and started again.

    That is a plan of several runs, or an `after` from a file. It is kept until it is cancelled.
    """
    if timer.progress.declared_once and timer.definition:
        return timer.ending in ("done", "failed") and not timer.definition.released
    runs = timer.progress.runs
    if runs < 2 or timer.ending != "done":
        return False
    return runs >= (timer.schedule.max_runs or runs + 1) > 1


def scheduled_at(timer: Timer) -> int | None:
    """When the next scheduled time is to fire, jitter included."""
    definition, due = timer.definition, timer.progress.next_at
    if due is None or definition is None or definition.paused:
        return None
    schedule = (definition.owed[0] if definition.owed else definition).schedule
    if schedule.jitter:
        due += schedule.delay(timer.id, due)
    # A time in the past counts as due when it was asked for, so that it fires only after the
    # commands that were sent before that.
    if not schedule.repeats and due < (asked_at := definition.planned.received):
        due = asked_at
    # A cancel sent just before the resume is in time too.
    return max(due, definition.resumed_at + IN_TIME_MS) if definition.resumed_at else due


def wakes_at(timer: Timer) -> int | None:
    """When a live timer next has something to fire."""
    due = scheduled_at(timer)
    if timer.triggers and (waiting := timer.waiting_triggers()):
        asked = waiting[0].stamp.received
        due = asked if due is None else min(due, asked)
    return due and max(due, timer.progress.deferred_until)


def take_due(
    timer: Timer,
    until: int,
    now: int,
    most: int,
    as_runs: bool = False,
    backfill_room: int = 0,
    on_traced: Callable[[Fire, bool], None] | None = None,
) -> list[Fire]:
    """Consume up to `most` of the triggers and scheduled times that are due by `until`.

    The runs of backfills have a queue of their own, so up to `backfill_room` of them come on top.
    `on_traced` may change a fire's trace. It is told whether the fire should begin one of its own.
    """
    fires: list[Fire] = []
    if timer.triggers:
        waiting = timer.waiting_triggers()
        if as_runs:
            fires = _take_triggers(timer, [t for t in waiting if t.span], until, now, backfill_room)
            waiting, most = [t for t in waiting if not t.span], most + len(fires)
        fires += _take_triggers(timer, waiting, until, now, most - len(fires))
    while (due := scheduled_at(timer)) is not None and due <= until:
        if timer.schedule.window and (opening := _opening_to_wait_for(timer, now)) > now:
            asked = [each.stamp.received for each in timer.waiting_triggers()[:1]]
            timer.progress.deferred_until = min([opening, *asked])  # A trigger does not wait.
            break
        if len(fires) >= most:
            timer.progress.deferred_until = now  # Other due timers go first.
            break
        if fire := _take_scheduled(timer, now):
            fires.append(fire)
    for fire in fires:
        if fire.trace and on_traced:
            on_traced(fire, timer.schedule.repeats and fire.trace == timer.defined.trace)
        entry = Fired(now, fire.due_at, as_runs, fire.trigger, trace_id(fire.trace))
        timer.history.fires.append(entry)
        if not as_runs:
            timer.progress.error = ""
    return fires


def _opening_to_wait_for(timer: Timer, now: int) -> int:
    """A time that is late, as after an outage or a pause, keeps to the window too."""
    definition, next_at = timer.defined, timer.progress.next_at
    assert next_at is not None
    schedule = (definition.owed[0] if definition.owed else definition).schedule
    is_late = now > next_at + schedule.delay(timer.id, next_at) + WINDOW_GRACE_MS
    is_dropped = schedule.misfire == "skip" and now > next_at + schedule.jitter + schedule.grace
    return timer.schedule.next_opening(now) if is_late and not is_dropped else now


def _take_scheduled(timer: Timer, now: int) -> Fire | None:
    """Consume the scheduled time that is due. None if the misfire rule drops it."""
    definition, progress = timer.defined, timer.progress
    span = definition.owed[0] if definition.owed else None
    schedule, next_at = (span or definition).schedule, progress.next_at
    assert next_at is not None
    # A time is not missed while it is within its jitter.
    judged_at = max(next_at, now - schedule.jitter)
    owed = schedule.owed(next_at, judged_at)
    if owed.missed and schedule.jitter and schedule.misfire == "once":
        judged_at = now  # After an outage, this one fire stands for them all.
        owed = schedule.owed(next_at, now)
    due, missed, progress.next_at = owed
    if missed:
        _drop_times(timer, schedule, next_at, missed, judged_at, now)
    if due is not None and due != next_at:
        # `skip` has moved on to a time that may have to wait: for its jitter, window or horizon.
        progress.next_at = due
        return None
    if due is not None:
        if due < progress.last_due:
            progress.passed = progress.reached
        progress.last_due = due
        if span is None or span.counts:
            progress.runs += 1
        if schedule.max_runs and progress.runs >= schedule.max_runs:
            progress.next_at = None
    if span and progress.next_at is None:
        definition.owed = definition.owed[1:]
        progress.next_at = _next_time(definition, progress)
        if due is not None and schedule.misfire == "once":
            _drop_other_overdue(timer, now)
    return None if due is None else _fire(timer, due, now)


def _drop_other_overdue(timer: Timer, now: int) -> None:
    """Under `once`, an outage gives one fire, even if edits split its times into several spans."""
    definition, progress = timer.defined, timer.progress
    while (next_at := progress.next_at) is not None:
        schedule = (definition.owed[0] if definition.owed else definition).schedule
        if next_at > now or not schedule.repeats or schedule.misfire != "once":
            return
        missed = 1 + schedule.owed(next_at, now).missed
        _drop_times(timer, schedule, next_at - 1, missed, now, now)
        progress.next_at = _next_time(definition, progress)


def _drop_times(
    timer: Timer, schedule: Schedule, first: int, count: int, at: int, now: int
) -> None:
    """Record the times that the misfire rule drops at `at`. Under `once`, `first` itself fires."""
    skipping = schedule.misfire == "skip"
    since = first if skipping else schedule.next_time(first, timer.progress.next_at or first)
    until = min(at - schedule.grace - 1 if skipping else at, schedule.end_at or at)
    timer.progress.passed = max(timer.progress.passed, until)
    last = _last_time(schedule, since or first, until)
    note_missed(timer, now, since or first, last, count, "grace" if skipping else "outage")


def _last_time(schedule: Schedule, time: int, until: int) -> int:
    """The latest of the schedule's times from `time`, which is one, to `until`. By bisection."""
    while (following := schedule.next_time(time, time)) is not None and following <= until:
        middle = (following + until) // 2
        later = schedule.next_time(middle, time)
        time, until = (later, until) if later and later <= until else (following, middle)
    return time


def was_dropped(timer: Timer) -> bool:
    """Whether it is a one-shot that is done because it was later than `misfire: skip` allows."""
    if timer.ending != "done" or timer.schedule.repeats or not timer.history.fires:
        return False
    last = timer.history.fires[-1]
    return isinstance(last, Missed) and last.why == "grace"


def note_missed(timer: Timer, now: int, since: int, until: int, count: int, why: Why) -> None:
    timer.progress.missed += count
    timer.history.fires.append(Missed(now, since, until, count, why))


def _take_triggers(
    timer: Timer, waiting: list[PendingTrigger], until: int, now: int, most: int
) -> list[Fire]:
    assert timer.triggers
    fires: list[Fire] = []
    for trigger in waiting:
        stamp, times = trigger.stamp, trigger.times or []
        if stamp.received > until:
            break
        unique = b"%d.%b.%d" % (stamp.received_ns, stamp.source, stamp.position)
        room = most - len(fires)
        for time in times[:room]:
            fires.append(fire := _fire(timer, time, now, unique, bool(trigger.span)))
            fire.trace = trigger.author.trace or fire.trace
        del times[:room]
        if times:
            break
        timer.triggers.finish(trigger)
    return fires


def note_refused(timer: Timer, fire: Fire, reason: str) -> None:
    """For a message that nsqd can never take. It is recorded as a failed run."""
    for entry in timer.history.fires:
        if entry == Fired(fire.fired_at, fire.due_at, False, fire.trigger, trace_id(fire.trace)):
            assert isinstance(entry, Fired)
            entry.has_run = True
    timer.progress.error = reason
    if timer.ending == "done" and not timer.schedule.repeats:
        ended_at = timer.ended_at
        revive(timer)
        finish_if_idle(timer, ended_at)


def finish_if_idle(timer: Timer, now: int) -> None:
    """End a live timer that has nothing left to fire and no run to wait for."""
    definition, progress = timer.definition, timer.progress
    if progress.next_at is not None or definition is None or definition.ending or timer.work.busy:
        return
    if not (timer.triggers and timer.waiting_triggers()):
        failed = progress.error and not definition.schedule.repeats
        definition.ending, definition.ended_at = "failed" if failed else "done", now
        if timer.journal:
            record_end(timer.journal, definition)


def record_end(journal: Journal, definition: Definition) -> None:
    """If the schedule has run out, add that to the journal, so that a replay ends the same."""
    if definition.ending == "done" or definition.ending == "failed":
        ran_out = definition.planned, definition.ended_at
        stamp = journal.newest() or definition.stamp
        journal.recent.append(Instruction(stamp, definition.ending, ran_out=ran_out))


def revive(timer: Timer) -> None:
    """Make a done or failed timer live again, for a run that is retried by hand."""
    if timer.live:
        return
    timer.definition = replace(timer.defined, ending=None, ended_at=0, released=False)
    if timer.triggers:
        timer.triggers.waiting = []  # They were answered `not_found`.
    if timer.journal:
        close_journal(timer, timer.journal.newest())


def close_journal(timer: Timer, newest: Stamp | None) -> None:
    """Forget the commands, because a replay of them would undo a change that no command made."""
    base = replace(timer.definition) if timer.definition else None
    changes = timer.journal.changes if timer.journal else 1
    timer.journal = Journal([], changes, timer.updated_at if base else 0, base, newest)


def fail(timer: Timer, reason: str, now: int) -> None:
    """Fail a timer that cannot be fired, so that it delays no other."""
    timer.progress.error = reason
    if timer.definition is None:
        timer.progress.deferred_until = now
        return
    timer.definition.ending, timer.definition.ended_at = "failed", now
    if timer.journal:
        record_end(timer.journal, timer.definition)


def _fire(timer: Timer, due: int, now: int, trigger: bytes = b"", backfill: bool = False) -> Fire:
    definition, progress = timer.defined, timer.progress
    progress.last_fired_at = now
    completed, started = progress.next_at is None, definition.began.received
    facts = timer.id, due, now, started, progress.runs, completed
    return Fire(*facts, definition.payload, trigger, backfill, definition.trace)
