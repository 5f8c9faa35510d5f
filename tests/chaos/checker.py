"""Judges a record. It reads no table, log or metric, and shares no code with the scheduler."""

from collections import Counter
from itertools import pairwise

LOST = "lost"
UNANSWERED = "commands never answered"
EARLY = "early"
CANCELLED = "fired although cancelled before it was due"
MODIFIED = "fired at a time that a modify had replaced"
UNASKED = "fired for a time that nobody asked for"
STRAY_REPEAT = "repeats away from any fault"
CHANGED_ID = "repeats with another fire_id"
#: Each of these must count zero.
VIOLATIONS = (LOST, UNANSWERED, EARLY, CANCELLED, MODIFIED, UNASKED, STRAY_REPEAT, CHANGED_ID)

REPEAT = "repeats around a fault, with the same fire_id"
STRANDED = "cancels and modifies stranded by a fault until their timer had fired"
#: The guarantees allow these.
ALLOWED = (REPEAT, STRANDED)

#: A fire that was published this long (ms) before a fault may not have been committed yet.
AROUND = 1000
#: Faults that leave commands with a node that the others cannot hear. nsqd takes those back
#: after the message timeout of 5 s, and its scan for them may lag.
SILENCING, STRANDED_FOR = {"kill", "freeze", "stall database"}, 6000
#: nsqd sends to a dead node until the proxy passes on its hang-up, and the sender notes an OK late.
STILL_SENDING = 100
#: How long (ms) a stalled connection to nsqd can pass for a quiet one.
UNNOTICED_FOR = 2500
#: A command that nsqd took this long (ms) before the due time wins, on whichever node it lands.
IN_TIME = 500


def check(record):
    """Count each of VIOLATIONS and ALLOWED."""
    counts = Counter(dict.fromkeys(VIOLATIONS + ALLOWED, 0))
    for timer in record.timers:
        counts.update(_findings(timer, record.faults))
    return counts


def passed(counts):
    return not any(counts[name] for name in VIOLATIONS)


def is_settled(timer):
    """Whether nothing more is owed for this timer."""
    return not (_unanswered(timer) or _missing(timer))


def _unanswered(timer):
    commands = (timer.start, timer.modify, timer.cancel)
    return sum(1 for c in commands if c and c.accepted and not c.answered)


def _missing(timer):
    if timer.cancel or not timer.start.accepted:
        return 0
    fired = {fire.due for fire in timer.fires}
    return 0 if timer.moved_to in fired else len(set(timer.times) - fired)


def _findings(timer, faults):
    yield from [UNANSWERED] * _unanswered(timer) + [LOST] * _missing(timer)
    by_time = {}
    for fire in sorted(timer.fires, key=lambda fire: fire.published):
        by_time.setdefault(fire.due, []).append(fire)
        if fire.published < fire.due:
            yield EARLY

    for due, fires in by_time.items():
        if due not in timer.times and due != timer.moved_to:
            yield UNASKED
        elif timer.cancel:
            yield from _overtaking(fires[0], timer.cancel, CANCELLED, faults)
        elif timer.modify and due != timer.moved_to:
            yield from _overtaking(fires[0], timer.modify, MODIFIED, faults)
        for first, again in pairwise(fires):
            if first.fire_id != again.fire_id:
                yield CHANGED_ID
            else:
                yield REPEAT if _around_a_fault(faults, first, again) else STRAY_REPEAT
    # A fire that was rolled back leaves the timer open to a late modify. Nothing else does.
    if timer.moved_to in by_time and (old := by_time.get(timer.times[0])):
        yield REPEAT if _around_a_fault(faults, old[0]) else STRAY_REPEAT


def _overtaking(fire, command, violation, faults):
    """Judge a fire that this command was meant to prevent."""
    if command.answered and command.answered < fire.due:
        yield violation
    elif command.accepted and command.accepted <= fire.due - IN_TIME:
        yield STRANDED if any(_strands(fault, command, fire) for fault in faults) else violation


def _strands(fault, command, fire):
    """Whether this is one of the stated limits of catch-up."""
    if command.accepted > fault.ended + STILL_SENDING or fire.published < fault.began:
        return False
    if fault.kind == "stall bus":
        return fire.due <= fault.began + UNNOTICED_FOR
    return fault.kind in SILENCING and fire.published <= fault.ended + STRANDED_FOR


def _around_a_fault(faults, *fires):
    return any(
        fault.kind != "terminate" and fault.began - AROUND <= fire.published <= fault.ended + AROUND
        for fault in faults
        for fire in fires
    )
