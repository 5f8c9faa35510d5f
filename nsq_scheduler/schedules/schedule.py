"""A schedule's times: the first, the next, and what is owed after a delay."""

from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from .cron import parse_cron
from .cron_series import CronSeries
from .describe import describe
from .fields import ScheduleFields
from .interval_series import IntervalSeries
from .units import LAST_TIME, YEAR
from .zones import zone_named

#: How far back missed times are counted where that means going through a calendar.
_COUNTED = 20 * YEAR
_COUNTED_WITH_HOLIDAYS = 2 * YEAR


class Owed(NamedTuple):
    #: The time to fire for, if any.
    due: int | None
    #: How many times get no fire of their own.
    missed: int
    #: The time after those, or None if the schedule is over.
    next_at: int | None


class Schedule(ScheduleFields):
    """When a timer fires. Give exactly one of after, at, every and cron."""

    @property
    def repeats(self) -> bool:
        return self.every is not None or self.cron is not None

    @cached_property
    def description(self) -> str:
        return describe(self)

    def first_time(self, stamp: int, last_fired: int = 0) -> int | None:
        """The first time of this schedule if it is set at `stamp`, or None if there is none."""
        time = self.at if self.after is None else stamp + self.after
        if time is None:
            if self.start_at is None:
                return self.next_time(max(stamp, last_fired), stamp)
            # A start_at of this very instant is not past.
            begin = stamp - 1 if self.start_at == stamp else stamp
            return self.next_time(max(begin, last_fired), self.start_at)
        if self.business_days and time <= LAST_TIME:
            time = self.business_days.move(time, zone_named(self.timezone))
            if time is None or (self.after is not None and time < stamp):
                return None
        return time if time <= LAST_TIME else None

    def next_time(self, after: int, grid: int) -> int | None:
        """The first time later than `after`. `grid` is any time on the grid of `every`."""
        series, earliest, latest = self._series
        if series is None or after >= latest:
            return None
        time = series.next(after if after >= earliest else earliest - 1, grid)
        return time if time is not None and time <= latest else None

    def owed(self, next_at: int, now: int) -> Owed:
        """What to do at `now` about a timer that has been due since `next_at`."""
        oldest = now - self.grace
        if self.misfire == "skip" and next_at < oldest:
            missed = 1 + self._count(next_at, oldest - 1)
            due = self.next_time(oldest - 1, next_at)
            if due is None or due > now:
                return Owed(None, missed, due)
            return Owed(due, missed, self.next_time(due, next_at))
        following = self.next_time(next_at, next_at) if self.repeats else None
        if following is None or following > now or self.misfire != "once":
            return Owed(next_at, 0, following)
        return Owed(next_at, self._count(next_at, now), self.next_time(now, next_at))

    def delay(self, timer_id: str, time: int) -> int:
        """The jitter for one fire. It is a hash, so that every node gets the same."""
        if not self.jitter:
            return 0
        digest = blake2b(f"{time}:{timer_id}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) % (self.jitter + 1)

    def _count(self, time: int, until: int) -> int:
        """How many times follow `time`, itself one of them, up to and including `until`."""
        series, earliest, latest = self._series
        after, until = max(time, earliest - 1), min(until, latest)
        if self.business_days and self.business_days.holidays:
            after = max(after, until - _COUNTED_WITH_HOLIDAYS)
        elif self.business_days or self.cron:
            after = max(after, until - _COUNTED)
        return series.count(after, until, time) if series and after < until else 0

    @cached_property
    def _series(self) -> tuple[CronSeries | IntervalSeries | None, int, int]:
        """The unbounded times of a repeating schedule, and its bounds."""
        zone = zone_named(self.timezone)
        series: CronSeries | IntervalSeries | None = None
        if self.cron is not None:
            cron = parse_cron(self.cron, bool(self.short_months))
            series = CronSeries(cron, zone, self.business_days)
        elif self.every is not None:
            series = IntervalSeries(self.every, zone, self.business_days)
        return series, self.start_at or 0, LAST_TIME if self.end_at is None else self.end_at
