"""Each of the checker's counts can fail, and only for its own cause."""

import pytest

from . import checker as c
from .record import Command, Fault, Fire, Record, Timer
from .soak import MEMORY, ROWS, is_flat
from .timing import Timing

DUE, MOVED = 50_000, 51_000
ON_TIME = Fire(DUE, DUE + 5, "a")


def timer(*fires, times=(DUE,), **more):
    return Timer(times, Command(1000, 1001), list(fires), **more)


def moved(*fires, modify=None):
    return timer(*fires, modify=modify or Command(2000, 2001), moved_to=MOVED)


def fault(kind, began=DUE, ended=DUE + 100):
    return [Fault(kind, began, ended)]


AGAIN, AS_MOVED = Fire(DUE, DUE + 3000, "a"), Fire(MOVED, MOVED, "b")
ANSWERED_IN_TIME, ANSWERED_LATE = Command(DUE - 2, DUE - 1), Command(DUE - 2000, DUE + 3000)
TOO_LATE = Command(DUE + 1, DUE + 10)

CASES = {
    "fired once": (timer(ON_TIME), [], None),
    "cancelled": (timer(cancel=ANSWERED_IN_TIME), [], None),
    "cancelled too late": (timer(ON_TIME, cancel=TOO_LATE), [], None),
    "moved": (moved(AS_MOVED), [], None),
    "moved too late": (moved(ON_TIME, modify=TOO_LATE), [], None),
    "never fired": (timer(), fault("kill"), c.LOST),
    "one time of several missing": (timer(ON_TIME, times=(DUE, MOVED)), [], c.LOST),
    "never fired once moved": (moved(), [], c.LOST),
    "no reply": (timer(cancel=Command(2000)), [], c.UNANSWERED),
    "a millisecond early": (timer(Fire(DUE, DUE - 1, "a")), fault("kill"), c.EARLY),
    "a time of its own": (timer(ON_TIME, AS_MOVED), [], c.UNASKED),
    "an answered cancel": (timer(ON_TIME, cancel=ANSWERED_IN_TIME), fault("kill"), c.CANCELLED),
    "a waiting cancel": (timer(ON_TIME, cancel=ANSWERED_LATE), [], c.CANCELLED),
    "a cancel in a dead node": (timer(ON_TIME, cancel=ANSWERED_LATE), fault("kill"), c.CANCELLED),
    "a cancel just in time": (timer(ON_TIME, cancel=Command(DUE - 100, DUE + 9)), [], c.CANCELLED),
    "a cancel just too late": (timer(ON_TIME, cancel=Command(DUE - 99, DUE + 9)), [], None),
    "paused": (timer(pause=ANSWERED_LATE), [], None),
    "a waiting pause": (timer(ON_TIME, pause=ANSWERED_LATE), fault("stall bus"), c.PAUSED),
    "fired at the old time": (moved(ON_TIME), [], c.MODIFIED),
    "at both times": (moved(ON_TIME, AS_MOVED, modify=TOO_LATE), [], c.STRAY_REPEAT),
    "a repeat at a kill": (timer(ON_TIME, AGAIN), fault("kill"), c.REPEAT),
    "a repeat with no fault": (timer(ON_TIME, AGAIN), [], c.STRAY_REPEAT),
    "a repeat long after": (timer(ON_TIME, AGAIN), fault("kill", 2000, 2001), c.STRAY_REPEAT),
    "a repeat at a clean stop": (timer(ON_TIME, AGAIN), fault("terminate"), c.STRAY_REPEAT),
    "another id": (timer(ON_TIME, Fire(DUE, DUE + 9, "b")), fault("kill"), c.CHANGED_ID),
}


@pytest.mark.parametrize("case", CASES)
def test_finding(case):
    subject, faults, finding = CASES[case]
    counts = c.check(Record([subject], faults))
    assert +counts == ({finding: 1} if finding else {})
    assert c.passed(counts) == (finding not in c.VIOLATIONS)


def test_every_count_has_a_case():
    assert {finding for _, _, finding in CASES.values()} == {None, *c.VIOLATIONS, *c.ALLOWED}


def test_takeover_is_the_longest_wait_around_the_fault():
    held, later = Fire(DUE - 10, DUE + 2500, "a"), Fire(DUE + 9000, DUE + 19_000, "b")
    timing = Timing(Record([timer(ON_TIME), timer(held), timer(later)], fault("kill")))
    assert timing.takeovers("kill") == [2500]
    assert timing.takeovers("kill", lasting=101) == timing.takeovers("freeze") == []
    assert timing.stoppages("kill") == [2495]
    assert timing.resumptions("kill") == [2400]


def test_the_soak_tells_a_leak_from_a_warm_up():
    assert is_flat([40, 60, 80] + [90] * 27, *MEMORY)
    assert not is_flat(list(range(90, 120)), *MEMORY)
    assert not is_flat(list(range(0, 3000, 100)), *ROWS)
