"""Judges a record. It reads no table, log or metric, and shares no code with the scheduler."""

from collections import Counter
from itertools import pairwise

LOST = "lost"
UNANSWERED = "commands never answered"
EARLY = "early"
CANCELLED = "fired although cancelled before it was due"
PAUSED = "fired although paused before it was due"
MODIFIED = "fired at a time that a modify had replaced"
UNASKED = "fired for a time that nobody asked for"
STRAY_REPEAT = "repeats away from any fault"
CHANGED_ID = "repeats with another fire_id"
#: Each of these must count zero.
VIOLATIONS = (
    LOST,
    UNANSWERED,
    EARLY,
    CANCELLED,
    PAUSED,
    MODIFIED,
    UNASKED,
    STRAY_REPEAT,
    CHANGED_ID,
)

REPEAT = "repeats around a fault, with the same fire_id"
#: The guarantees allow these.
ALLOWED = (REPEAT,)

#: A fire that was published this long before a fault may not have been committed yet.
AROUND_MS = 1000
#: These faults excuse no repeat.
HARMLESS = ("terminate", "pause channel", "slow bus", "wrong HTTP port", "kill nsqlookupd")
#: A command that nsqd took this long before the due time wins, whatever happens.
IN_TIME_MS = 100


def check(record):
    """Count each of VIOLATIONS and ALLOWED."""
    counts = Counter(dict.fromkeys(VIOLATIONS + ALLOWED, 0))
    for timer in record.timers:
        counts.update(_findings(timer, record.faults))
    return counts


def passed(counts):
    return not any(counts[name] for name in VIOLATIONS)


def is_complete(timer):
    """Whether nothing more is owed for this timer."""
    return not (unanswered(timer) or _missing(timer))


def unanswered(timer):
    commands = (timer.start, timer.modify, timer.cancel, timer.pause)
    return [c for c in commands if c and c.accepted and not c.answered]


def _missing(timer):
    if timer.cancel or timer.pause or not timer.start.accepted:
        return 0
    fired = {fire.due for fire in timer.fires}
    return 0 if timer.moved_to in fired else len(set(timer.times) - fired)


def _findings(timer, faults):
    yield from [UNANSWERED] * len(unanswered(timer)) + [LOST] * _missing(timer)
    by_time = {}
    for fire in sorted(timer.fires, key=lambda fire: fire.published):
        by_time.setdefault(fire.due, []).append(fire)
        if fire.published < fire.due:
            yield EARLY

    for due, fires in by_time.items():
        if due not in timer.times and due != timer.moved_to:
            yield UNASKED
        elif timer.cancel and _was_in_time(timer.cancel, due):
            yield CANCELLED
        elif timer.pause and _was_in_time(timer.pause, due):
            yield PAUSED
        elif timer.modify and due != timer.moved_to and _was_in_time(timer.modify, due):
            yield MODIFIED
        for first, again in pairwise(fires):
            if first.fire_id != again.fire_id:
                yield CHANGED_ID
            else:
                yield REPEAT if _around_a_fault(faults, first, again) else STRAY_REPEAT
    # A fire that was rolled back leaves the timer open to a late modify. Nothing else does.
    if timer.moved_to in by_time and (old := by_time.get(timer.times[0])):
        yield REPEAT if _around_a_fault(faults, old[0]) else STRAY_REPEAT


def _was_in_time(command, due):
    if command.answered and command.answered < due:
        return True
    return command.accepted and command.accepted <= due - IN_TIME_MS


def _around_a_fault(faults, *fires):
    return any(
        fault.kind not in HARMLESS
        and fault.began - AROUND_MS <= fire.published <= fault.ended + AROUND_MS
        for fault in faults
        for fire in fires
    )
