"""The time that this node goes by: `cluster.clocks` sets it, the monotonic clock carries it on."""

import asyncio
import time
from typing import NamedTuple

from ..errors import Unavailable
from ..model.ordering.stamp import NS_PER_MS

#: The longest wait in `sleep_until`, whose caller may have a transaction open.
NEAR_SECONDS = 1
#: The event loop's timers are good only to a millisecond, and polling would burn the CPU. So
#: `sleep_until` blocks for this last part, which is no longer than any job's time slice.
BLOCK_SECONDS = 0.003


class Offset(NamedTuple):
    """A clock shows the monotonic time plus something between these two, in ns."""

    least: int
    most: int

    @classmethod
    def of_host(cls) -> "Offset":
        asked, shown = time.monotonic_ns(), time.time_ns()
        return cls(shown - time.monotonic_ns(), shown - asked)

    def narrowed_by(self, later: "Offset") -> "Offset":
        """Two readings that agree are more exact together. If they do not, the clock has moved."""
        both = Offset(max(self.least, later.least), min(self.most, later.most))
        return both if both.least <= both.most else later


class Clock:
    def __init__(self) -> None:
        self.offset = Offset.of_host()
        #: How far a test has moved it on.
        self.shift_ns = 0

    def now(self) -> int:
        """Epoch milliseconds that have certainly come. Fire by this."""
        return (time.monotonic_ns() + self.offset.least + self.shift_ns) // NS_PER_MS

    def latest_ns(self) -> int:
        """The latest that it can be. Stamp by this, so that `after` never ends early."""
        return time.monotonic_ns() + self.offset.most + self.shift_ns

    def seconds_until(self, moment: int) -> float:
        return (moment * NS_PER_MS - time.monotonic_ns() - self.offset.least - self.shift_ns) / 1e9

    async def sleep_until(self, moment: int) -> None:
        """For a moment that is near. Raises Unavailable if the clock has been set back."""
        while (left := self.seconds_until(moment)) > 0:
            if left > NEAR_SECONDS:
                raise Unavailable("the clock has been set back")
            if left > BLOCK_SECONDS:
                await asyncio.sleep(left - BLOCK_SECONDS + 0.001)
            else:
                time.sleep(left)

    def advance(self, milliseconds: int) -> None:
        """Run ahead of the other clocks from now on. For tests."""
        self.shift_ns += milliseconds * NS_PER_MS
