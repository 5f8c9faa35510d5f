"""What a schedule says, in canonical form: all spellings of one schedule are equal."""

from functools import lru_cache
from typing import Literal

import msgspec

from .business_days import BusinessDays
from .units import MINUTE
from .zones import Zone, zone_named

_business_days = lru_cache(maxsize=256)(BusinessDays.model_validate_json)


class Terms(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Timers store these fields by position, so add new ones last. Firing validates nothing."""

    after: int | None = None
    at: int | None = None
    every: int | None = None
    cron: str | None = None
    timezone: str = "UTC"
    start_at: int | None = None
    end_at: int | None = None
    max_runs: int | None = None
    jitter: int = 0
    misfire: Literal["once", "all", "skip"] = "once"
    grace: int = MINUTE
    short_months: Literal["last"] | None = None
    #: `business_days` as JSON, or empty.
    calendar: str = ""
    rrule: str | None = None
    max_wait: int | None = None

    @property
    def repeats(self) -> bool:
        return self.after is None and self.at is None

    @property
    def zone(self) -> Zone:
        return zone_named(self.timezone)

    @property
    def business_days(self) -> BusinessDays | None:
        return _business_days(self.calendar) if self.calendar else None
