"""Shares a node's slots and memory among targets, so that those that hang cannot use them up."""

from collections import Counter
from collections.abc import Iterable

from ...model.runs.run import Route, Run
from ...settings import Settings

#: For the payloads of attempts under way. Each is copied a few times on its way out.
PAYLOADS_BYTES = 48 * 1024 * 1024
#: For those that one transaction leases, so that it stays short.
BATCH_BYTES = 4 * 1024 * 1024
#: The number of slots bounds the memory that payloads up to this size take.
SMALL_BYTES = 16 * 1024


class Room:
    """What a node may take on, beyond the runs that it has.

    A target may use up to half of the slots, and of the memory, that the other targets leave free.
    """

    def __init__(self, settings: Settings, under_way: Iterable[Run], unrecorded: int) -> None:
        self._most_per_target = settings.max_runs_per_target
        self._runs: Counter[tuple[str, str]] = Counter()
        self._bytes: Counter[tuple[str, str]] = Counter()
        for run in under_way:
            target = run.job.route[:2]
            self._runs[target] += 1
            if run.size > SMALL_BYTES:
                self._bytes[target] += run.size
        # Results keep their slots until they are stored, so that they cannot pile up.
        self.free = settings.max_concurrent_runs - self._runs.total() - unrecorded
        self._batch_bytes = 0

    @property
    def batch_is_full(self) -> bool:
        return self._batch_bytes >= BATCH_BYTES

    def slots_for(self, route: Route) -> int:
        taken = self._runs[route[:2]]
        return max(min(self._most_per_target, (self.free + taken + 1) // 2) - taken, 0)

    def take(self, route: Route, sizes: Iterable[int]) -> int:
        """Make room for payloads of these sizes, one to a slot, in order. Returns for how many."""
        target, count = route[:2], 0
        for size in sizes:
            if size > SMALL_BYTES:
                left = PAYLOADS_BYTES - self._bytes.total()
                if self.batch_is_full or self._bytes[target] >= left:
                    break
                self._bytes[target] += size
                self._batch_bytes += size
            count += 1
        self._runs[target] += count
        self.free -= count
        return count
