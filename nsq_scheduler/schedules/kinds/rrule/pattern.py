"""The days and the times of day that a rule picks, once its start has filled in the rest.

dateutil would walk from the start for every question, and for ever on a rule that never matches.
So it is asked for the days of one year at a time, and rules that pick alike share the answer.
"""

from array import array
from bisect import bisect_left
from calendar import isleap, monthrange
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from dateutil import rrule

from ...units import DAY, HOUR, MINUTE, SECOND, date_of, day_of
from .rule import Rule

_ALL_MONTHS = tuple(range(1, 13))
#: An INTERVAL that takes dateutil past its last year in one step.
_ONE_YEAR_ONLY = 10_000


def _shape(year: int) -> tuple[int, bool, bool]:
    """All that a year's days depend on. The year before can lend it a 53rd week."""
    return date(year, 1, 1).weekday(), isleap(year), isleap(year - 1)


_EXAMPLE_YEARS = {_shape(year): year for year in range(2001, 2029)}


class Days(NamedTuple):
    """The BY parts that choose days, in the form of a yearly rule. An empty one allows all."""

    months: tuple[int, ...]
    weeks: tuple[int, ...]
    year_days: tuple[int, ...]
    month_days: tuple[int, ...]
    #: An ordinal counts within the month if there are `months`, and else within the year.
    weekdays: tuple[tuple[int, int], ...]
    week_start: int
    #: A day that a month lacks becomes its last.
    clamp: bool

    @classmethod
    def of(cls, rule: Rule, start: int, clamp: bool) -> "Days":
        months, month_days, weekdays = rule.bymonth, rule.bymonthday, rule.byday
        if not rule.names_days:
            first = date_of(start // DAY)
            if rule.freq == "WEEKLY":
                weekdays = ((first.weekday(), 0),)
            else:
                month_days = (first.day,)
                months = months or ((first.month,) if rule.freq == "YEARLY" else ())
        if rule.freq == "MONTHLY":
            months = months or _ALL_MONTHS
        return cls(months, rule.byweekno, rule.byyearday, month_days, weekdays, rule.wkst, clamp)

    def between(self, first: int, last: int) -> Iterator[int]:
        for year in range(date_of(first).year, date_of(last).year + 1):
            new_year = day_of(date(year, 1, 1))
            offsets = _offsets(self, _EXAMPLE_YEARS[_shape(year)])
            for offset in offsets[bisect_left(offsets, first - new_year) :]:
                if new_year + offset > last:
                    return
                yield new_year + offset


@lru_cache(maxsize=4096)
def _offsets(days: Days, year: int) -> Sequence[int]:
    """The matching days of a year, counted from 0."""
    dates = [(days.months, days.month_days)]
    if days.clamp and days.month_days:
        months = days.months or _ALL_MONTHS
        if short := tuple(m for m in months if monthrange(year, m)[1] < days.month_days[-1]):
            dates.append((short, (-1,)))
    weekdays = [rrule.weekday(day, ordinal or None) for day, ordinal in days.weekdays]
    # Given together, as in MO,1TU, dateutil would want a day to be both.
    groups: list[Any] = [[day for day in weekdays if day.n], [day for day in weekdays if not day.n]]
    found = {
        moment.timetuple().tm_yday - 1
        for months, month_days in dates
        for group in list(filter(None, groups)) or [rrule.weekdays]
        for moment in rrule.rrule(
            rrule.YEARLY,
            datetime(year, 1, 1),
            _ONE_YEAR_ONLY,
            wkst=days.week_start,
            bymonth=months,
            byweekno=days.weeks,
            byyearday=days.year_days,
            bymonthday=month_days,
            byweekday=group,
        )
    }
    return array("h", sorted(found))


class Clock(NamedTuple):
    """Times of day. A rule that is daily or finer has its INTERVAL and BYSETPOS applied here."""

    hours: Sequence[int]
    minutes: Sequence[int]
    seconds: Sequence[int]
    #: A second, minute, hour or day, and the time from one that is in turn to the next.
    period: int
    step: int
    positions: tuple[int, ...]

    @classmethod
    def of(cls, rule: Rule, start: int) -> "Clock":
        period = min(rule.period, DAY)

        def dial(given: tuple[int, ...], unit: int, size: int) -> Sequence[int]:
            return given or (range(size) if unit >= period else (start // unit % size,))

        dials = dial(rule.byhour, HOUR, 24), dial(rule.byminute, MINUTE, 60)
        seconds = dial(rule.bysecond, SECOND, 60)
        if rule.period > DAY:
            return cls(*dials, seconds, DAY, DAY, ())
        return cls(*dials, seconds, period, period * rule.interval, rule.bysetpos)

    @lru_cache(maxsize=128)  # noqa: B019  (shared by all that are equal)
    def by_phase(self) -> Mapping[int, Sequence[int]]:
        """A day's times, by how long after its midnight the first period in turn begins."""
        periods, within = [0], [0]
        for values, unit in ((self.hours, HOUR), (self.minutes, MINUTE), (self.seconds, SECOND)):
            times = periods if unit >= self.period else within
            offsets = [value * unit for value in values]
            times[:] = [time + offset for time in times for offset in offsets]
        if self.positions:
            within = [within[index] for index in chosen(self.positions, len(within))]
        if self.step == self.period and within:  # Every period is in turn.
            return {0: array("i", [begin + offset for begin in periods for offset in within])}
        table: dict[int, array[int]] = defaultdict(lambda: array("i"))
        for begin in periods:
            for offset in within:
                table[begin % self.step].append(begin + offset)
        return dict(table)


def chosen(positions: tuple[int, ...], size: int) -> list[int]:
    """The indexes that BYSETPOS picks among so many times."""
    return sorted({(place - (place > 0)) % size for place in positions if abs(place) <= size})
