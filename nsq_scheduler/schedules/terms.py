"""What a schedule says, in canonical form: all spellings of one schedule are equal."""

from typing import Literal

import msgspec

from .open_days import OpenDays, read_open_days
from .units import MINUTE
from .window import OpenHours, read_open_hours
from .zones import Zone, zone_named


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
    #: As JSON, or empty.
    window: str = ""

    @property
    def repeats(self) -> bool:
        return self.after is None and self.at is None

    @property
    def zone(self) -> Zone:
        return zone_named(self.timezone)

    @property
    def open_days(self) -> OpenDays | None:
        return read_open_days(self.calendar) if self.calendar else None

    @property
    def open_hours(self) -> OpenHours | None:
        return read_open_hours(self.window) if self.window else None
