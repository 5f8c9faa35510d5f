"""The time, as the database tells it.

All nodes go by one clock, so that none fires early because its own is ahead. Between readings
the monotonic clock carries it on, so a step of the host's clock changes nothing.
"""

import asyncio
import time

from ..errors import Unavailable
from ..model.stamp import NS_PER_MS

#: Seconds. No wait that may hold a transaction open is meant to be longer.
NEAR = 1


class Clock:
    def __init__(self) -> None:
        # The database's clock is the monotonic one plus something between these two.
        self._least = self._most = time.time_ns() - time.monotonic_ns()
        self._shift = 0
        self._synced = False

    def now(self) -> int:
        """Epoch milliseconds that have certainly come. Fire by this."""
        return (time.monotonic_ns() + self._least + self._shift) // NS_PER_MS

    def latest_ns(self) -> int:
        """The latest that it can be. Stamp by this, so that `after` never ends early."""
        return time.monotonic_ns() + self._most + self._shift

    def seconds_until(self, moment: int) -> float:
        return (moment * NS_PER_MS - time.monotonic_ns() - self._least - self._shift) / 1e9

    async def sleep_until(self, moment: int) -> None:
        """For a moment that is near. Raises Unavailable if the clock has been set back."""
        while (left := self.seconds_until(moment)) > 0:
            if left > NEAR:
                raise Unavailable("the database's clock has been set back")
            # Timers are good to a millisecond, so the last one is spent polling.
            await asyncio.sleep(left - 0.001)

    @property
    def skew(self) -> int:
        """How many ms the host's clock is ahead of the database's, or behind if negative."""
        host = time.time_ns() - time.monotonic_ns()
        return round((host - min(max(host, self._least), self._most)) / NS_PER_MS)

    def sync(self, reading_ns: int, asked_ns: int, answered_ns: int) -> None:
        """Take a reading that was made between two monotonic times."""
        least, most = reading_ns - answered_ns, reading_ns - asked_ns
        if self._synced and least <= self._most and most >= self._least:
            # It agrees with the earlier ones, so together they are more exact.
            least, most = max(least, self._least), min(most, self._most)
        self._least, self._most, self._synced = least, most, True

    def advance(self, milliseconds: int) -> None:
        """Run ahead of the database from now on. For tests."""
        self._shift += milliseconds * NS_PER_MS
