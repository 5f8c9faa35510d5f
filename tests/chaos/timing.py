"""How long each fault held timers up, from the record alone. All in milliseconds."""

from bisect import bisect_left
from itertools import pairwise
from math import inf

#: Timers due this close to a fault include those that its victim had claimed.
NEAR = 1000


class Timing:
    def __init__(self, record):
        self._faults = record.faults
        firsts = (
            (timer, min(timer.fires, key=lambda fire: fire.published))
            for timer in record.timers
            if timer.fires
            and timer.start.answered
            and not (timer.modify or timer.cancel or timer.pause)
        )
        self._fires = sorted((fire.due, fire.published, t.start.answered) for t, fire in firsts)
        work = [stamp for _, published, stored in self._fires for stamp in (published, stored)]
        self._published = sorted(work)

    def takeovers(self, kind, lasting=0):
        """For each such fault, the longest wait of a stored timer that fell due around it."""
        waits = []
        for fault in self._faults:
            if fault.kind == kind and fault.ended - fault.began >= lasting:
                first = bisect_left(self._fires, (fault.began - NEAR,))
                last = bisect_left(self._fires, (fault.began + NEAR,))
                near = [
                    published - max(due, fault.began)
                    for due, published, stored in self._fires[first:last]
                    if stored < fault.began
                ]
                if near:
                    waits.append(max(near))
        return waits

    def stoppages(self, kind):
        """For each such fault, the longest time soon after it in which nothing at all fired."""
        times, gaps = sorted(published for _, published, _ in self._fires), []
        next_began = [*(fault.began for fault in self._faults[1:]), inf]
        for fault, interrupted in zip(self._faults, next_began, strict=True):
            first, last = (bisect_left(times, at) for at in (fault.began, fault.ended + NEAR))
            # What follows the next fault is that one's doing.
            near = [min(at, interrupted) for at in times[max(first - 1, 0) : last + 1]]
            if fault.kind == kind and near[1:]:
                gaps.append(max(later - earlier for earlier, later in pairwise(near)))
        return gaps

    def resumptions(self, kind):
        """For each such fault, the time from the server's return to the next reply or fire."""
        return [
            self._published[place] - fault.ended
            for fault in self._faults
            if fault.kind == kind
            and (place := bisect_left(self._published, fault.ended)) < len(self._published)
        ]
