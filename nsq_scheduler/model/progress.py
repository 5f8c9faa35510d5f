"""Moves a timer along its schedule. Every function changes the timer in place."""

from bisect import bisect, insort

from .fire import Fire
from .stamp import Stamp
from .timer import Timer

#: How many published messages a timer remembers.
PUBLISHED_HISTORY = 10
#: A fired trigger is told from a late one for this long (ms), and up to this many.
TRIGGER_MEMORY = 3_600_000
TRIGGERS_REMEMBERED = 1000


def restart(timer: Timer) -> None:
    """Begin the winning start's schedule afresh."""
    start = timer.definition
    timer.ending = timer.since = None
    timer.ended_at = timer.missed = 0
    timer.runs, timer.tagged_at = start.runs, ()
    if timer.switch and timer.switch.stamp < start.stamp:
        timer.switch = None
    plan(timer)


def plan(timer: Timer) -> None:
    """Find the first time of the schedule now in force."""
    stamp, schedule, start = timer.schedule_stamp, timer.schedule, timer.definition
    timer.error, timer.held_until = "", 0
    if schedule.max_runs and timer.runs >= schedule.max_runs:
        timer.next_at = None
    elif start.next_at is not None and stamp is start.stamp:
        timer.next_at = start.next_at
    else:
        timer.next_at = schedule.first_time(stamp.received, timer.last_due)
    if timer.next_at is None:
        finish_if_idle(timer, stamp.received)


def skip_pause(timer: Timer, resumed_at: int) -> None:
    """Drop the times of a repeating timer that fell before it was resumed."""
    schedule = timer.schedule
    if schedule.repeats and timer.next_at is not None and timer.next_at < resumed_at:
        timer.next_at = schedule.next_time(resumed_at, timer.next_at)
        finish_if_idle(timer, resumed_at)


def disown_runs(timer: Timer, cancel: Stamp) -> None:
    """Call off what a cancel finds waiting: runs, retries and triggers."""
    if timer.busy:
        timer.busy = False
        timer.generation += 1
    del timer.triggers[: bisect(timer.triggers, cancel)]


def used_up(timer: Timer) -> bool:
    """A plan of several runs that has had them all. It is remembered until it is cancelled."""
    if timer.ending != "done" or timer.runs < 2:
        return False
    return timer.runs >= (timer.schedule.max_runs or timer.runs + 1) > 1


def scheduled_at(timer: Timer) -> int | None:
    """When the next scheduled time is to fire, jitter included."""
    if timer.next_at is None or timer.paused:
        return None
    schedule = timer.schedule
    due = timer.next_at
    if schedule.jitter:
        due += schedule.delay(timer.id, due)
    # A time in the past is due from when it was asked for, which is what catch-up must cover.
    return due if schedule.repeats else max(due, timer.schedule_stamp.received)


def wakes_at(timer: Timer) -> int | None:
    """When a live timer next has something to fire."""
    due = scheduled_at(timer)
    if timer.triggers:
        asked = timer.triggers[0].received
        due = asked if due is None else min(due, asked)
    return due and max(due, timer.held_until)


def take_due(timer: Timer, until: int, now: int, most: int) -> list[Fire]:
    """Consume up to `most` of the triggers and scheduled times that are due by `until`."""
    fires: list[Fire] = []
    while timer.triggers and timer.triggers[0].received <= until and len(fires) < most:
        fires.append(_take_trigger(timer, now))
    while (due := scheduled_at(timer)) is not None and due <= until:
        if len(fires) >= most:
            timer.held_until = now  # To the back of the line, so that it starves no other timer.
            break
        if fire := _take_scheduled(timer, until, now):
            fires.append(fire)
    return fires


def _take_scheduled(timer: Timer, until: int, now: int) -> Fire | None:
    """Consume the scheduled time that is due. None if the misfire rule drops it."""
    schedule, next_at = timer.schedule, timer.next_at
    assert next_at is not None
    # A time is not missed while it is within its jitter.
    owed = schedule.owed(next_at, max(next_at, now - (schedule.jitter or 0)))
    if owed.missed and schedule.jitter and schedule.misfire == "once":
        owed = schedule.owed(next_at, now)  # After an outage, this one fire stands for them all.
    due, missed, timer.next_at = owed
    timer.missed += missed
    if due is None:
        return None
    if due != next_at and due + schedule.delay(timer.id, due) > until:
        timer.next_at = due  # `skip` landed on a time that must wait for its jitter, or catch-up.
        return None
    timer.runs += 1
    if schedule.max_runs and timer.runs >= schedule.max_runs:
        timer.next_at = None
    timer.last_due = due
    return _fire(timer, due, now)


def _take_trigger(timer: Timer, now: int) -> Fire:
    """Consume the oldest trigger."""
    stamp = timer.triggers.pop(0)
    fired = timer.triggered
    insort(fired, stamp)
    while len(fired) > TRIGGERS_REMEMBERED or fired[0].order < fired[-1].order - TRIGGER_MEMORY:
        forget_trigger(timer, fired.pop(0))
    unique = b"%d.%b.%d" % (stamp.received_ns, stamp.source, stamp.position)
    return _fire(timer, stamp.received, now, unique)


def forget_trigger(timer: Timer, stamp: Stamp) -> None:
    """From now on, this trigger and any older one is stale."""
    timer.trigger_floor = max(stamp, timer.trigger_floor or stamp)


def note_published(timer: Timer, due: int, now: int, trigger: bytes = b"") -> None:
    timer.error = ""
    timer.published.append((due, now, trigger))
    del timer.published[:-PUBLISHED_HISTORY]


def note_refused(timer: Timer, fire: Fire, reason: str) -> None:
    """Correct `note_published` for a message that nsqd can never take."""
    refused = (fire.due_at, fire.fired_at, fire.trigger)
    timer.published = [entry for entry in timer.published if entry != refused]
    timer.error = reason
    if timer.ending == "done" and not timer.schedule.repeats:
        timer.ending = "failed"


def replay_only_fire(timer: Timer, fired_at: int) -> None:
    """Bring a stored one-shot up to date: its fire is recorded in the queue, not on it."""
    assert timer.next_at is not None
    timer.runs += 1
    timer.last_due, timer.last_fired_at, timer.next_at = timer.next_at, fired_at, None
    note_published(timer, timer.last_due, fired_at)
    finish_if_idle(timer, fired_at)


def finish_if_idle(timer: Timer, now: int) -> None:
    """End a live timer that has nothing left to fire and no run to wait for."""
    if timer.next_at is None and timer.live and not (timer.busy or timer.triggers):
        timer.ending = "failed" if timer.error and not timer.schedule.repeats else "done"
        timer.ended_at = now
        timer.standby = None


def set_aside(timer: Timer, reason: str, now: int) -> None:
    """Fail a timer that cannot be fired, so that it is out of the way of the others."""
    timer.error, timer.ending, timer.ended_at = reason, "failed", now
    timer.triggers = []


def _fire(timer: Timer, due: int, now: int, trigger: bytes = b"") -> Fire:
    timer.last_fired_at = now
    completed = timer.next_at is None
    started = timer.began.received
    return Fire(timer.id, due, now, started, timer.runs, completed, timer.payload, trigger)
