"""Moves a timer along its schedule. Every function changes the timer in place."""

from msgspec.structs import replace

from ...schedules import Schedule
from ..fire import Fire
from ..ordering.definition import Definition
from ..ordering.instruction import Instruction
from ..ordering.journal import Journal
from ..ordering.stamp import IN_TIME_MS, Stamp
from .history import Fired, Missed, Why
from .timer import Progress, Timer


def follow(timer: Timer, old: Definition | None) -> None:
    """Bring the progress in line with a definition that has changed. No fire is undone."""
    new, progress = timer.defined, timer.progress
    if old and _calls_off_runs(new, old, progress):
        disown_runs(timer)
    elif old and old.created < new.created <= old.stamp and _has_runs_at_stake(timer):
        timer.work.called_off_before = new.created.received
    if new.ending in ("done", "failed") or (old and _has_had_its_fire(timer, old)):
        return
    _recount(timer, old)
    if old is None or new.planned != old.planned:
        progress.error, progress.held_until = "", 0
    progress.next_at = _next_time(new, progress)


def _calls_off_runs(new: Definition, old: Definition, progress: Progress) -> bool:
    if new.ending == "cancelled" or new.released:
        return True
    if old.ending:  # It begins again after its end, which takes no cancel.
        return False
    # A late cancel comes between two starts. If the second has fired already, it will not fire
    # again, so its run must go on.
    has_fired_since = (
        old.stamp >= new.created
        and progress.runs > old.restored_runs
        and (progress.last_fired_at or 0) >= new.created.received
    )
    return new.created > old.created and not has_fired_since


def disown_runs(timer: Timer) -> None:
    """Call off the runs that a cancel finds waiting, and keep failed ones from being retried."""
    if _has_runs_at_stake(timer):
        timer.work.busy = False
        timer.work.generation += 1


def _has_runs_at_stake(timer: Timer) -> bool:
    return timer.work.busy or timer.work.has_failed_runs


def _recount(timer: Timer, old: Definition | None) -> None:
    new, progress, journal = timer.defined, timer.progress, timer.journal
    assert journal
    if old is None or new.began > old.began:
        if old and progress.runs and old.ending != "done":
            journal.dropped_runs = progress.runs, old.began
        progress.runs, progress.missed = new.restored_runs, 0
    elif journal.dropped_runs and new.began <= journal.dropped_runs[1]:
        progress.runs += journal.dropped_runs[0]
        journal.dropped_runs = None


def _has_had_its_fire(timer: Timer, old: Definition) -> bool:
    """Whether it is a one-shot that would only repeat the fire of `old`."""
    new, progress = timer.defined, timer.progress
    if new.schedule.repeats or progress.next_at is not None:
        return False
    # A fire whose run a cancel has called off cannot stand for that of a later start.
    called_off = old.ending == "cancelled" and timer.work.generation > 0
    same_time = new.first_at == progress.last_due and not called_off
    return new.planned <= old.planned or (
        same_time and new.planned.received <= (progress.last_fired_at or 0)
    )


def _next_time(definition: Definition, progress: Progress) -> int | None:
    """The earliest time that is not over. It drops the owed spans that are."""
    while definition.owed:
        span = definition.owed[0]
        if (time := _next_of(span.schedule, span.first_at, progress)) is not None:
            return time
        definition.owed = definition.owed[1:]
    return _next_of(definition.schedule, definition.first_at, progress)


def _next_of(schedule: Schedule, first_at: int | None, progress: Progress) -> int | None:
    if first_at is None or (schedule.max_runs and progress.runs >= schedule.max_runs):
        return None
    if first_at > progress.reached or not schedule.repeats:
        return first_at
    return schedule.next_time(progress.reached, first_at)


def used_up(timer: Timer) -> bool:
    """Whether it has had all its runs, and only the memory of that keeps it from having more.

    That is a plan of several runs, or a declared `after`. It is remembered until it is cancelled.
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
    # A time in the past is due from when it was asked for or resumed. Only then does it wait for
    # the commands that were sent in between.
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
    return due and max(due, timer.progress.held_until)


def take_due(timer: Timer, until: int, now: int, most: int, as_runs: bool = False) -> list[Fire]:
    """Consume up to `most` of the triggers and scheduled times that are due by `until`."""
    fires = _take_triggers(timer, until, now, most) if timer.triggers else []
    while (due := scheduled_at(timer)) is not None and due <= until:
        if len(fires) >= most:
            timer.progress.held_until = now  # To the back of the line, so that it starves no other.
            break
        if fire := _take_scheduled(timer, until, now):
            fires.append(fire)
    for fire in fires:
        timer.history.fires.append(Fired(now, fire.due_at, as_runs, fire.trigger))
        if not as_runs:
            timer.progress.error = ""
    return fires


def _take_scheduled(timer: Timer, until: int, now: int) -> Fire | None:
    """Consume the scheduled time that is due. None if the misfire rule drops it."""
    definition, progress = timer.defined, timer.progress
    span = definition.owed[0] if definition.owed else None
    schedule, next_at = (span or definition).schedule, progress.next_at
    assert next_at is not None
    # A time is not missed while it is within its jitter.
    reckoned_at = max(next_at, now - schedule.jitter)
    owed = schedule.owed(next_at, reckoned_at)
    if owed.missed and schedule.jitter and schedule.misfire == "once":
        reckoned_at = now  # After an outage, this one fire stands for them all.
        owed = schedule.owed(next_at, now)
    due, missed, progress.next_at = owed
    if missed:
        _pass_over(timer, schedule, next_at, missed, reckoned_at, now)
    if due is not None and due != next_at and due + schedule.delay(timer.id, due) > until:
        progress.next_at = (
            due  # `skip` landed on a time that must wait for its jitter, or catch-up.
        )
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
            _stand_for_the_rest(timer, now)
    return None if due is None else _fire(timer, due, now)


def _stand_for_the_rest(timer: Timer, now: int) -> None:
    """Under `once`, one fire is all that an outage earns, however often commands divided it."""
    definition, progress = timer.defined, timer.progress
    while (next_at := progress.next_at) is not None:
        schedule = (definition.owed[0] if definition.owed else definition).schedule
        if next_at > now or not schedule.repeats or schedule.misfire != "once":
            return
        missed = 1 + schedule.owed(next_at, now).missed
        _pass_over(timer, schedule, next_at - 1, missed, now, now)
        progress.next_at = _next_time(definition, progress)


def _pass_over(timer: Timer, schedule: Schedule, first: int, count: int, at: int, now: int) -> None:
    """Give up the times that the misfire rule drops at `at`. Under `once` they follow `first`."""
    skipping = schedule.misfire == "skip"
    since = first if skipping else schedule.next_time(first, timer.progress.next_at or first)
    until = min(at - schedule.grace - 1 if skipping else at, schedule.end_at or at)
    timer.progress.passed = max(timer.progress.passed, until)
    note_missed(timer, now, since or first, until, count, "grace" if skipping else "outage")


def note_missed(timer: Timer, now: int, since: int, until: int, count: int, why: Why) -> None:
    timer.progress.missed += count
    timer.history.fires.append(Missed(now, since, until, count, why))


def _take_triggers(timer: Timer, until: int, now: int, most: int) -> list[Fire]:
    assert timer.triggers
    fires: list[Fire] = []
    for trigger in timer.waiting_triggers():
        stamp, times = trigger.stamp, trigger.times or []
        if stamp.received > until:
            break
        unique = b"%d.%b.%d" % (stamp.received_ns, stamp.source, stamp.position)
        room = most - len(fires)
        fires += [_fire(timer, time, now, unique, bool(trigger.span)) for time in times[:room]]
        del times[:room]
        if times:
            break
        timer.triggers.finish(trigger)
    return fires


def note_refused(timer: Timer, fire: Fire, reason: str) -> None:
    """For a message that nsqd can never take. It is recorded as a failed run."""
    for entry in timer.history.fires:
        if entry == Fired(fire.fired_at, fire.due_at, False, fire.trigger):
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
            mark_end(timer.journal, definition)


def mark_end(journal: Journal, definition: Definition) -> None:
    """If the schedule has run out, say so after the commands that came before that."""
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
    """After a change that no command made, and which a replay of the commands would undo."""
    base = replace(timer.definition) if timer.definition else None
    changes = timer.journal.changes if timer.journal else 1
    timer.journal = Journal([], changes, timer.updated_at if base else 0, base, newest)


def set_aside(timer: Timer, reason: str, now: int) -> None:
    """Fail a timer that cannot be fired, so that it is out of the way of the others."""
    timer.progress.error = reason
    if timer.definition is None:
        timer.progress.held_until = now
        return
    timer.definition.ending, timer.definition.ended_at = "failed", now
    if timer.journal:
        mark_end(timer.journal, timer.definition)


def _fire(timer: Timer, due: int, now: int, trigger: bytes = b"", backfill: bool = False) -> Fire:
    definition, progress = timer.defined, timer.progress
    progress.last_fired_at = now
    completed, started = progress.next_at is None, definition.began.received
    return Fire(
        timer.id, due, now, started, progress.runs, completed, definition.payload, trigger, backfill
    )
