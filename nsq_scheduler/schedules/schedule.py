"""A schedule's times: the first, the next, and what is owed after a delay."""

from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from ..errors import Invalid
from .describe import describe
from .durations import format_duration
from .fields import DURATIONS, TIMES, ScheduleFields
from .kinds import KINDS, Series
from .terms import Terms
from .times import format_time
from .units import DAY, LAST_TIME
from .zones import zone_named


class Owed(NamedTuple):
    #: The time to fire for, if any.
    due: int | None
    #: How many times get no fire of their own.
    missed: int
    #: The time after those, or None if the schedule is over.
    next_at: int | None


class Schedule(Terms, frozen=True, gc=False):
    """Checked `ScheduleFields`, and the times that they give."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, schema_of: GetCoreSchemaHandler) -> Any:
        """In a model, JSON is read as `ScheduleFields`, and Python gives a Schedule."""
        from_json = core_schema.no_info_after_validator_function(
            cls.of, schema_of.generate_schema(ScheduleFields)
        )
        return core_schema.json_or_python_schema(from_json, core_schema.is_instance_schema(cls))

    @classmethod
    def of(cls, fields: ScheduleFields) -> "Schedule":
        """Raises Invalid."""
        schedule = cls(**fields.canonical())
        if schedule.repeats:
            try:
                schedule.series.check()
            except ValueError as error:
                raise _fault(schedule, error) from None
        return schedule

    def as_json(self) -> dict[str, Any]:
        """The form for people to read, which reads back as the same schedule."""
        fields = {}
        for name, default in _DEFAULTS:
            if (value := getattr(self, name)) == default:
                continue
            if name == "calendar":
                fields["business_days"] = msgspec.json.decode(value) or True
            elif name == "window":
                fields[name] = msgspec.json.decode(value)
            elif name in TIMES:
                fields[name] = format_time(value)
            else:
                fields[name] = format_duration(value) if name in DURATIONS else value
        return fields

    @property
    def series(self) -> Series:
        """The times of a repeating schedule, without its bounds."""
        return _series(self)

    @property
    def description(self) -> str:
        return _describe(self)

    def check(self) -> None:
        """Raise if its zone is gone. Nothing else is checked again once it is stored."""
        zone_named(self.timezone)

    def first_time(self, stamp: int, last_fired: int = 0) -> int | None:
        """The first time of this schedule if it is set at `stamp`, or None if there is none."""
        time = self.at if self.after is None else stamp + self.after
        if time is None:
            if self.start_at is None:
                return self.next_time(max(stamp, last_fired), stamp)
            # A start_at of this very instant is not past.
            begin = stamp - 1 if self.start_at == stamp else stamp
            return self.next_time(max(begin, last_fired), self.start_at)
        if (self.calendar or self.window) and time <= LAST_TIME:
            time = self.place(time)
            if time is None or (self.after is not None and time < stamp):
                return None
        return time if time <= LAST_TIME else None

    def place(self, time: int) -> int | None:
        """Where the window and business days put a single time. None if they skip it."""
        zone, business, window = self.zone, self.open_days, self.open_hours
        wall = zone.wall(time)
        wait = window.wait(wall) if window else 0
        if wait and window and window.skips:
            return None
        day, clock = divmod(wall + wait, DAY)
        if business:
            moved = business.move_day(wall // DAY)
            if moved is None:
                return None
            # After closing time it goes on to the next day that opens, whatever the roll.
            day = business.nearest_open(day, 1) if day > wall // DAY else moved
        if day * DAY + clock == wall + wait and zone.wall(time + wait) == wall + wait:
            return time + wait  # In a repeated hour, that keeps to its own pass.
        return zone.instant(day * DAY + clock)

    def next_opening(self, time: int) -> int:
        """The first instant from `time` on that is inside the window, and on a business day."""
        zone, business, window = self.zone, self.open_days, self.open_hours
        assert window
        time = window.next_opening(time, zone)
        if business and not business.is_open(day := zone.wall(time) // DAY):
            return window.next_opening(zone.instant(business.nearest_open(day, 1) * DAY), zone)
        return time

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
            missed = 1 + self.count(next_at, oldest - 1)
            due = self.next_time(oldest - 1, next_at)
            if due is None or due > now:
                return Owed(None, missed, due)
            return Owed(due, missed, self.next_time(due, next_at))
        following = self.next_time(next_at, next_at) if self.repeats else None
        if following is None or following > now or self.misfire != "once":
            return Owed(next_at, 0, following)
        return Owed(next_at, max(self.count(next_at, now), 1), self.next_time(now, next_at))

    def delay(self, timer_id: str, time: int) -> int:
        """The jitter for one fire. It is a hash, so that every node gets the same."""
        if not self.jitter:
            return 0
        digest = blake2b(f"{time}:{timer_id}".encode(), digest_size=8).digest()
        delay = int.from_bytes(digest) % (self.jitter + 1)
        if window := self.open_hours:
            delay %= max(window.time_left(time, self.zone), 1)
        return delay if self.end_at is None else delay % (max(self.end_at - time, 0) + 1)

    def count(self, time: int, until: int) -> int:
        """How many times follow `time`, itself one of them, up to and including `until`."""
        after, until = self._bounded(time, until)
        if not self.repeats or after >= until:
            return 0
        series = _series(self)
        return series.count(max(after, until - series.counted_ms), until, time)

    def times_between(self, after: int, until: int, grid: int, most: int) -> list[int]:
        """The first `most` times of a repeating schedule that follow `after`, up to `until`."""
        after, until = self._bounded(after, until)
        times = _series(self).between(after, until, grid, most) if after < until else ()
        return list(islice(times, most))

    def _bounded(self, after: int, until: int) -> tuple[int, int]:
        latest = LAST_TIME if self.end_at is None else self.end_at
        return max(after, (self.start_at or 0) - 1), min(until, latest)


_DEFAULTS = [(field.name, field.default) for field in msgspec.structs.fields(Schedule)]


@lru_cache(maxsize=1024)
def _describe(schedule: Schedule) -> str:
    return describe(schedule, schedule.series if schedule.repeats else None)


@lru_cache(maxsize=4096)
def _series(schedule: Schedule) -> Series:
    try:
        return KINDS[_kind(schedule)](schedule)
    except ValueError as error:
        raise _fault(schedule, error) from None


def _kind(schedule: Schedule) -> str:
    return next(field for field in KINDS if getattr(schedule, field) is not None)


def _fault(schedule: Schedule, error: ValueError) -> Invalid:
    return error if isinstance(error, Invalid) else Invalid(_kind(schedule), str(error))
