"""Limits on runs that share a key: how a user writes one, and when it lets a run start."""

import re
from functools import cached_property
from typing import Annotated

from msgspec import Struct
from pydantic import AfterValidator, Field, StrictInt, StrictStr

from ..schedules import parse_duration
from ..validation import Input

#: Starts are spaced this much wider than the rate asks, so that jitter on the way to a receiver
#: does not put one too many into its window.
HEADROOM = 1.02
#: A run is leased up to this long before its start, so that spacing does not depend on a commit.
LEASE_AHEAD_MS = 50
#: The longest that one run's Retry-After keeps the others with its key waiting.
LONGEST_HOLD_MS = 60_000
#: After a hold one run goes at a time, and twice as many each second, for this long.
RAMP_UP_MS = 10_000
#: How long a key is remembered once it no longer delays anything.
REMEMBERED_MS = 3_600_000
UNLIMITED = 2**31

_RATE = re.compile(r"(?i)\s*(\d{1,9}(?:\.\d{1,9})?)\s*(?:/|per\b)\s*(.+)")


def _spacing_us(rate: str) -> int:
    found = _RATE.fullmatch(rate)
    if not found:
        raise ValueError('should be a number of runs and a period, such as "5/s" or "100/15m"')
    count, period = float(found[1]), found[2]
    period_ms = parse_duration(f"1{period}" if period[0].isalpha() else period)
    if not count or not period_ms:
        raise ValueError("should be above zero; to stop a timer, pause it")
    if period_ms / count > 366 * 86_400_000:
        raise ValueError("should be at least one run a year")
    return max(round(1000 * period_ms / count * HEADROOM), 1)


def _check_rate(rate: str) -> str:
    if rate:
        _spacing_us(rate)
    return rate


class Limit(Input):
    """An empty or zero field is left out."""

    rate: Annotated[StrictStr, Field(max_length=50), AfterValidator(_check_rate)] | None = None
    concurrency: Annotated[StrictInt, Field(ge=0, le=1_000_000)] | None = None
    key: Annotated[StrictStr, Field(max_length=200)] | None = None

    @cached_property
    def spacing_us(self) -> int:
        """The least time between starts."""
        return _spacing_us(self.rate) if self.rate else 0


class Limiter(Struct, gc=False):
    """What the cluster knows of one key. A limit is a spacing and a concurrency, each 0 if none."""

    last_start_us: int = 0
    #: The end of the latest hold.
    held_until: int = 0
    #: When it may be forgotten.
    expires_at: int = 0
    #: Of the attempt that caused the hold.
    error: str = ""
    #: Runs under way. They are counted, not stored.
    running: int = 0

    def is_recovering(self, now: int) -> bool:
        return now < self.held_until + RAMP_UP_MS

    def opens_at(self, spacing_us: int) -> int:
        """When time alone next lets a run be leased."""
        by_rate = (self.last_start_us + spacing_us) // 1000 - LEASE_AHEAD_MS // 2
        return max(self.held_until, by_rate if spacing_us else 0)

    def room(self, spacing_us: int, concurrency: int, now: int) -> int:
        """How many runs may be leased now."""
        if now < self.opens_at(spacing_us):
            return 0
        at_once = concurrency or UNLIMITED
        if self.is_recovering(now):
            at_once = min(at_once, 2 ** ((now - self.held_until) // 1000))
        room = at_once - self.running
        if spacing_us:
            ahead_us = (now + LEASE_AHEAD_MS) * 1000 - self._next_start_us(spacing_us, now)
            room = min(room, 1 + ahead_us // spacing_us)
        return max(room, 0)

    def admit(self, spacing_us: int, now: int) -> int:
        """Count a run in. Returns when it may start."""
        self.running += 1
        if not spacing_us:
            return now
        self.last_start_us = self._next_start_us(spacing_us, now)
        self.keep_until((self.last_start_us + spacing_us) // 1000)
        return self.last_start_us // 1000

    def hold(self, since: int, wait_ms: int, error: str) -> None:
        until = since + min(wait_ms, LONGEST_HOLD_MS)
        if until > self.held_until:
            self.held_until, self.error = until, error
            self.keep_until(until)

    def keep_until(self, time: int) -> None:
        self.expires_at = max(self.expires_at, time + REMEMBERED_MS)

    def _next_start_us(self, spacing_us: int, now: int) -> int:
        return max(self.last_start_us + spacing_us, now * 1000)
