"""Whether the node's jobs are getting anywhere, for /ready and for systemd's watchdog."""

import time
from collections.abc import Sequence

from ..bugs import report_bug
from ..errors import Unavailable
from ..store.store import Store

#: Beyond the time between sweeps, each of which makes every job step.
UNREADY_AFTER_SECONDS = 10
#: No step that is merely slow takes this long: its statements have deadlines.
STUCK_AFTER_SECONDS = 40


class Liveness:
    """How one job is doing. Times are on the monotonic clock."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: When it last got through a batch. None while it is known to have nothing to do.
        self.moved_at: float | None = time.monotonic()
        #: When an outage or a lock last turned it back, and the last error since it moved.
        self.waited_at = 0.0
        self.error = ""

    def moved(self) -> None:
        self.moved_at, self.error = time.monotonic(), ""

    def failed(self, error: Exception) -> None:
        if isinstance(error, Unavailable):
            self.waited_at, self.error = time.monotonic(), str(error)
        else:
            self.error = str(report_bug(error, self.name))


class Health:
    def __init__(
        self,
        store: Store,
        poll_every_ms: int,
        vital: Sequence[Liveness],
        upkeep: Sequence[Liveness],
    ) -> None:
        self._store = store
        self._sweep_seconds = poll_every_ms / 1000
        self._vital = vital
        self._all = (*vital, *upkeep)

    @property
    def problem(self) -> str | None:
        """Which jobs have stalled, and why. An outage of the store is reported by itself."""
        causes = [
            f"{liveness.name}: {liveness.error or 'a step has not ended'}"
            for liveness in self._all
            if self._longer_than(UNREADY_AFTER_SECONDS, liveness.moved_at)
        ]
        return "; ".join(causes) or None

    @property
    def stuck(self) -> bool:
        """Whether a restart could help. It would not end an outage, or free another's lock."""
        return any(
            self._longer_than(STUCK_AFTER_SECONDS, liveness.moved_at)
            and self._longer_than(STUCK_AFTER_SECONDS, liveness.waited_at)
            for liveness in self._vital
        )

    def _longer_than(self, seconds: float, since: float | None) -> bool:
        if since is None or self._store.problem:
            return False
        return (
            time.monotonic() - max(since, self._store.returned_at) > seconds + self._sweep_seconds
        )
