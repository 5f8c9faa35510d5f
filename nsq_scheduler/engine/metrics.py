"""What this node has done since it started."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence

from msgspec import Struct

#: Upper bounds of the lateness histogram, in ms.
LATENESS_BOUNDS = (1, 2, 5, 10, 25, 50, 100, 250, 1000, 5000, 30_000, 300_000)
#: The recent past is kept in slices of this many ms, for an hour.
SLICE = 10_000


class Slice(Struct):
    at: int
    fires: int = 0
    worst_lateness: int = 0


class Metrics:
    def __init__(self) -> None:
        #: By command type and status.
        self.commands: Counter[tuple[str, str]] = Counter()
        #: By action type.
        self.fires: Counter[str] = Counter()
        self.missed = 0
        #: By "succeeded", "retried" or "failed".
        self.attempts: Counter[str] = Counter()
        #: How many timers were at most as late as each bound, then how many there were in all.
        self.lateness_buckets = [0] * (len(LATENESS_BOUNDS) + 1)
        self.lateness_sum = 0
        self.recent: deque[Slice] = deque(maxlen=3_600_000 // SLICE)

    def observe_lateness(self, due_times: Sequence[int], now: int) -> None:
        """Count timers, in ascending order of due time, that were all fired at `now`."""
        count = len(due_times)
        if not count:
            return
        for place, bound in enumerate(LATENESS_BOUNDS):
            self.lateness_buckets[place] += count - bisect_left(due_times, now - bound)
        self.lateness_buckets[-1] += count
        self.lateness_sum += now * count - sum(due_times)
        if not self.recent or self.recent[-1].at != now - now % SLICE:
            self.recent.append(Slice(now - now % SLICE))
        latest = self.recent[-1]
        latest.fires += count
        latest.worst_lateness = max(latest.worst_lateness, now - due_times[0])
