"""Chooses the time from the host's clock, the database's and nsqd's, with no I/O.

The agreed time is the middle one of the three. So it lies between two right clocks, however far
the third is out.
"""

from collections.abc import Iterable
from statistics import median_high, median_low

from ...model.ordering.stamp import NS_PER_MS
from ..clock import Offset

#: A clock that is no further than this from the agreed time counts as right.
TOLERANCE_MS = 100
#: Stands for a clock that has not been read.
UNKNOWN = Offset(-(2**63), 2**63)


def middle(clocks: Iterable[Offset]) -> Offset:
    """Of an even number, it spans the middle two."""
    least, most = zip(*(list(clocks) or [UNKNOWN]), strict=True)
    return Offset(median_low(least), median_high(most))


def ahead_ms(clock: Offset, agreed: Offset) -> int:
    """How far a clock is certainly ahead, or behind if negative."""
    ahead_ns = max(clock.least - agreed.most, 0) + min(clock.most - agreed.least, 0)
    return round(ahead_ns / NS_PER_MS)


def differ(one: Offset, other: Offset) -> bool:
    return abs(ahead_ms(one, other)) > TOLERANCE_MS


def correction_ms(clock: Offset, agreed: Offset, in_use: Iterable[int]) -> int:
    """What to add to this clock's timestamps, so that none is too early.

    A figure that is `in_use` already is kept if it fits. Nodes must stamp alike, or they would
    disagree about the order of commands, and take a redelivered one for a new one.
    """
    if not differ(clock, agreed):
        return 0
    least = (agreed.least - clock.most) // NS_PER_MS
    most = (agreed.most - clock.least) // NS_PER_MS
    fitting = (figure for figure in in_use if least <= figure <= most + TOLERANCE_MS)
    return next(fitting, most + 1)
