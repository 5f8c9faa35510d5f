"""Schedules built by chaining calls. Each is a mapping with the fields of its JSON."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from ..errors import Invalid
from .encoding import Duration, Time, duration, given, moment, several


class Schedule(Mapping[str, Any]):
    """Never changed: each method returns a new one."""

    #: The zone that a `time` or a `datetime` brought with it.
    _own_zone: str | None = None

    def __init__(self, **fields: Any) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"Schedule({self._fields})"

    def in_zone(self, zone: str | tzinfo) -> Self:
        """An IANA or Windows name, or a ZoneInfo. The default is UTC, never the host's zone."""
        return self._with(timezone=str(zone))

    def starting(self, first: Time | date) -> Self:
        return self._with(start_at=_bound(first))

    def until(self, last: Time | date) -> Self:
        """Inclusive. A date means all of that day."""
        return self._with(end_at=_bound(last))

    def times(self, count: int) -> Self:
        return self._with(max_runs=count)

    def jitter(self, most: Duration) -> Self:
        return self._with(jitter=duration(most))

    def misfire(self, rule: Literal["once", "all", "skip"], grace: Duration | None = None) -> Self:
        return self._with(misfire=rule, grace=None if grace is None else duration(grace))

    def skip_weekends(self) -> Self:
        """Never on Saturday or Sunday. Such a time moves to Monday, unless Monday has it too."""
        return self.business_days()

    def business_days(
        self,
        *,
        roll: Literal["next", "previous", "skip"] | None = None,
        weekend: Iterable[str] | None = None,
        holidays: str | Iterable[str] | None = None,
        closed: Iterable[str | date] | None = None,
        open: Iterable[str | date] | None = None,
    ) -> Self:
        rules = given(
            roll=roll,
            weekend=several(weekend),
            holidays=holidays if isinstance(holidays, str) else several(holidays),
            closed=_dates(closed),
            open=_dates(open),
        )
        earlier = self.get("business_days")
        return self._with(
            business_days=(earlier | rules if isinstance(earlier, dict) else rules) or True,
            timezone=self.get("timezone", self._own_zone),
        )

    def window(self, hours: str, *, roll: Literal["next", "skip"] | None = None) -> Self:
        """Only within these hours, such as "08:00-21:00". Another time waits for the opening."""
        return self._with(
            window=given(hours=hours, roll=roll), timezone=self.get("timezone", self._own_zone)
        )

    def _with(self, **fields: Any) -> Self:
        changed = copy(self)
        changed._fields = given(**self._fields | fields)
        return changed


class _AtTimeOfDay(Schedule):
    """A `time` with a tzinfo sets the schedule's zone, and no other may contradict it."""

    def in_zone(self, zone: str | tzinfo) -> Self:
        if self._own_zone and str(zone).lower() != self._own_zone.lower():
            raise Invalid("timezone", f"the time of day is in {self._own_zone}, not in {zone}")
        return super().in_zone(zone)

    def _in_zone_of(self, clock: time) -> Self:
        if clock.tzinfo is None:
            return self
        changed = self._with()
        changed._own_zone = str(clock.tzinfo)
        return changed.in_zone(self.get("timezone", clock.tzinfo))


class Days(_AtTimeOfDay):
    """Fires at midnight on certain days, unless `at` says otherwise."""

    def __init__(self, frequency: str, cron_days: str, rule_days: str = "", **fields: Any) -> None:
        """The days as the last three fields of cron, and as a part of a recurrence rule."""
        self._frequency, self._cron_days, self._rule_days = frequency, cron_days, rule_days
        self._clock = time()
        self._interval: tuple[int, date] | None = None
        super().__init__(**self._spelt(), **fields)

    def at(self, clock: str | time) -> Self:
        """A time of day, such as "09:00" or "17:30:15"."""
        changed = self._with()
        changed._clock = _time_of_day(clock)
        return changed._respelt()._in_zone_of(changed._clock)

    def every(self, count: int, *, starting: date | str) -> Self:
        """Only in every `count`th day, week or month, beginning with the one of `starting`."""
        changed = self._with()
        first = starting if isinstance(starting, date) else date.fromisoformat(starting)
        changed._interval = count, first
        return changed._respelt()

    def _respelt(self) -> Self:
        return self._with(**{"cron": None} | self._spelt())

    def _spelt(self) -> dict[str, str]:
        hour, minute, second = self._clock.hour, self._clock.minute, self._clock.second
        if self._interval is None:
            return {"cron": f"{second or ''} {minute} {hour} {self._cron_days}".lstrip()}
        count, first = self._interval
        rule = f"FREQ={self._frequency};INTERVAL={count};BYHOUR={hour};BYMINUTE={minute}"
        rule += f";BYSECOND={second}" * bool(second) + self._rule_days
        return {"rrule": f"DTSTART:{first:%Y%m%d}\nRRULE:{rule}"}


class _NextBusinessDay(_AtTimeOfDay):
    """Tomorrow, which the scheduler rolls to an open day. The zone says what tomorrow is."""

    def __init__(self, clock: time, now: datetime) -> None:
        self._clock, self._now = clock.replace(tzinfo=None), now
        super().__init__(business_days=True, at=f"{self._tomorrow('UTC')}Z")

    def in_zone(self, zone: str | tzinfo) -> Self:
        return super().in_zone(zone)._with(at=self._tomorrow(str(zone)))

    def _tomorrow(self, zone: str) -> str:
        from ..schedules.units import DAY, date_of
        from ..schedules.zones import parse_timezone, zone_named

        wall = zone_named(parse_timezone(zone)).wall(int(self._now.timestamp()) * 1000)
        tomorrow = date_of(wall // DAY) + timedelta(days=1)
        return datetime.combine(tomorrow, self._clock).isoformat()


def after(delay: Duration, *, max_wait: Duration | None = None) -> Schedule:
    """Each start counts anew. With `max_wait` it fires that long after the first, at the latest."""
    cap = None if max_wait is None else duration(max_wait)
    return Schedule(**given(after=duration(delay), max_wait=cap))


def at(when: Time) -> Schedule:
    """A time without an offset needs `in_zone`."""
    schedule = Schedule(at=moment(when))
    if isinstance(when, datetime) and isinstance(when.tzinfo, ZoneInfo):
        schedule._own_zone = when.tzinfo.key  # Business days and a window go by its clock.
    return schedule


def every(interval: Duration) -> Schedule:
    return Schedule(every=duration(interval))


def cron(expression: str) -> Schedule:
    return Schedule(cron=expression)


def rrule(rule: str) -> Schedule:
    """An RFC 5545 rule. It is anchored by `starting`, or by a DTSTART line of its own."""
    return Schedule(rrule=rule)


def daily() -> Days:
    return Days("DAILY", "* * *")


def weekly(day: str | int, *more_days: str | int) -> Days:
    """Days by name, such as "mon" or "Friday", or by cron's number: Monday is 1, Sunday 7 or 0."""
    names = [_weekday(each) for each in (day, *more_days)]
    in_rule = ",".join(name[:2].upper() for name in names)
    return Days("WEEKLY", f"* * {','.join(names)}", f";BYDAY={in_rule}")


def monthly(day: int, *more_days: int) -> Days:
    """Days of the month. One that a month lacks becomes its last, so 31 is every month's end."""
    days = ",".join(map(str, (day, *more_days)))
    return Days("MONTHLY", f"{days} * *", f";BYMONTHDAY={days}", short_months="last")


def current_time() -> datetime:
    """The pytest fixture replaces this with its own clock."""
    return datetime.now().astimezone()


def next_business_day(clock: str | time = "00:00", *, now: datetime | None = None) -> Schedule:
    """Once, at this time on the first open day after today, both in the schedule's zone."""
    if now and not now.tzinfo:
        raise Invalid("now", "needs a time zone")
    when = _time_of_day(clock)
    return _NextBusinessDay(when, now or current_time())._in_zone_of(when)


def _bound(value: Time | date) -> str:
    return value.isoformat() if isinstance(value, date) else moment(value)


def _dates(days: Iterable[str | date] | None) -> list[str] | None:
    return None if days is None else [str(day) for day in several(days) or ()]


def _weekday(day: str | int) -> str:
    week = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
    # An enum such as calendar.MONDAY counts from another day, so its name decides.
    name = str(getattr(day, "name", day)).strip().lower()
    if re.fullmatch("[0-7]", name):
        name = week[int(name) % 7]
    if len(name) < 3 or not any(known.startswith(name) for known in week):
        raise Invalid("", f'{day!r} is not a day of the week, such as "mon", "Friday" or 1 to 7')
    return name[:3]


def _time_of_day(clock: str | time) -> time:
    if isinstance(clock, time):
        return clock.replace(microsecond=0)
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", str(clock).strip())
    if not found:
        raise Invalid("", f'{clock!r} is not a 24-hour time of day, such as "09:00" or "17:30:15"')
    return time(int(found[1]), int(found[2]), int(found[3] or 0))
