"""A schedule's times: the first, the next, and what is owed after a delay."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

import msgspec
from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from .business_days import BusinessDays
from .cron import parse_cron
from .cron_series import CronSeries
from .describe import describe
from .durations import format_duration
from .fields import DURATIONS, TIMES, ScheduleFields
from .interval_series import IntervalSeries
from .times import format_time
from .units import LAST_TIME, MINUTE, YEAR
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


class Schedule(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Checked `ScheduleFields` in canonical form: all spellings of one schedule are equal.

    Timers store it as it is, so that firing validates nothing. A field is known by its place.
    """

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

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, schema_of: GetCoreSchemaHandler) -> Any:
        """In a model, JSON is read as `ScheduleFields`, and Python gives a Schedule."""
        from_json = core_schema.no_info_after_validator_function(
            lambda fields: cls(**fields.canonical()), schema_of.generate_schema(ScheduleFields)
        )
        return core_schema.json_or_python_schema(from_json, core_schema.is_instance_schema(cls))

    def as_json(self) -> dict[str, Any]:
        """The form for people to read, which reads back as the same schedule."""
        fields = {}
        for name, default in _DEFAULTS:
            if (value := getattr(self, name)) == default:
                continue
            if name == "calendar":
                fields["business_days"] = msgspec.json.decode(value) or True
            elif name in TIMES:
                fields[name] = format_time(value)
            else:
                fields[name] = format_duration(value) if name in DURATIONS else value
        return fields

    @property
    def business_days(self) -> BusinessDays | None:
        return _business_days(self.calendar) if self.calendar else None

    @property
    def repeats(self) -> bool:
        return self.every is not None or self.cron is not None

    @property
    def description(self) -> str:
        return _describe(self)

    def check(self) -> None:
        """Raise now what finding its next time would raise."""
        if self.repeats:
            _series(self)

    def first_time(self, stamp: int, last_fired: int = 0) -> int | None:
        """The first time of this schedule if it is set at `stamp`, or None if there is none."""
        time = self.at if self.after is None else stamp + self.after
        if time is None:
            if self.start_at is None:
                return self.next_time(max(stamp, last_fired), stamp)
            # A start_at of this very instant is not past.
            begin = stamp - 1 if self.start_at == stamp else stamp
            return self.next_time(max(begin, last_fired), self.start_at)
        if self.calendar and time <= LAST_TIME:
            time = _business_days(self.calendar).move(time, zone_named(self.timezone))
            if time is None or (self.after is not None and time < stamp):
                return None
        return time if time <= LAST_TIME else None

    def next_time(self, after: int, grid: int) -> int | None:
        """The first time later than `after`. `grid` is any time on the grid of `every`."""
        earliest, latest = self.start_at or 0, LAST_TIME if self.end_at is None else self.end_at
        if not self.repeats or after >= latest:
            return None
        time = _series(self).next(after if after >= earliest else earliest - 1, grid)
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
        delay = int.from_bytes(digest) % (self.jitter + 1)
        return delay if self.end_at is None else delay % (max(self.end_at - time, 0) + 1)

    def _count(self, time: int, until: int) -> int:
        """How many times follow `time`, itself one of them, up to and including `until`."""
        after = max(time, (self.start_at or 0) - 1)
        until = min(until, LAST_TIME if self.end_at is None else self.end_at)
        if self.business_days and self.business_days.holidays:
            after = max(after, until - _COUNTED_WITH_HOLIDAYS)
        elif self.business_days or self.cron:
            after = max(after, until - _COUNTED)
        return _series(self).count(after, until, time) if self.repeats and after < until else 0


_DEFAULTS = [(field.name, field.default) for field in msgspec.structs.fields(Schedule)]
_business_days = lru_cache(maxsize=256)(BusinessDays.model_validate_json)
_describe = lru_cache(maxsize=1024)(describe)


@lru_cache(maxsize=4096)
def _series(schedule: Schedule) -> CronSeries | IntervalSeries:
    """The times of a repeating schedule, without its bounds."""
    zone = zone_named(schedule.timezone)
    if schedule.every is not None:
        return IntervalSeries(schedule.every, zone, schedule.business_days)
    cron = parse_cron(schedule.cron or "", bool(schedule.short_months))
    return CronSeries(cron, zone, schedule.business_days)
