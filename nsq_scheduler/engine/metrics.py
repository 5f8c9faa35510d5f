"""What this node has done since it started."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence

from ..store.nodes import Minute

#: Upper bounds of the lateness histogram, in ms.
LATENESS_BOUNDS = (1, 2, 5, 10, 25, 50, 100, 250, 1000, 5000, 30_000, 300_000)
MINUTE_MS = 60_000
MINUTES_KEPT = 60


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
        #: Heartbeats carry these, so they outlast a restart.
        self.minutes: deque[Minute] = deque(maxlen=MINUTES_KEPT)

    def observe_lateness(self, due_times: Sequence[int], now: int) -> None:
        """Count timers, in ascending order of due time, that were all fired at `now`."""
        count = len(due_times)
        if not count:
            return
        for place, bound in enumerate(LATENESS_BOUNDS):
            self.lateness_buckets[place] += count - bisect_left(due_times, now - bound)
        self.lateness_buckets[-1] += count
        self.lateness_sum += now * count - sum(due_times)
        minute = now - now % MINUTE_MS
        if not self.minutes or self.minutes[-1].at != minute:
            self.minutes.append(Minute(minute))
        latest = self.minutes[-1]
        latest.fires += count
        latest.worst_lateness_ms = max(latest.worst_lateness_ms, now - due_times[0])
