"""Which days the BY parts of a rule pick, once its start has filled in the rest."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ... import bits
from ...days import like_year, month_starts, on_weekdays, year_span
from ...units import date_of, weekday_of
from .rule import Rule

_ALL_MONTHS = tuple(range(1, 13))


class Days(NamedTuple):
    """In the form of a yearly rule. An empty part allows all."""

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
    def of(cls, rule: Rule, first_day: int | None, clamp: bool) -> "Days":
        months, month_days, weekdays = rule.bymonth, rule.bymonthday, rule.byday
        if not rule.names_days and first_day is not None:
            first = date_of(first_day)
            if rule.freq == "WEEKLY" or rule.byweekno:
                weekdays = ((first.weekday(), 0),)
            else:
                month_days = (first.day,)
                months = months or ((first.month,) if rule.freq == "YEARLY" else ())
        if rule.freq == "MONTHLY":
            months = months or _ALL_MONTHS
        return cls(months, rule.byweekno, rule.byyearday, month_days, weekdays, rule.wkst, clamp)

    def in_year(self, year: int) -> int:
        return _in_year(self, like_year(year, bool(self.weeks)))


def first_week(year: int, week_start: int) -> int:
    """The day on which week 1 begins. It is the first week with four days in the year."""
    fourth = year_span(year)[0] + 3
    return fourth - (weekday_of(fourth) - week_start) % 7


@lru_cache(maxsize=4096)
def _in_year(days: Days, year: int) -> int:
    first, end = year_span(year)
    found = 0
    for month, (low, high) in enumerate(pairwise(month_starts(year)), 1):
        if days.months and month not in days.months:
            continue
        picked = _places(days.month_days, high - low)
        if days.clamp and days.month_days and days.month_days[-1] > high - low:
            picked |= 1 << (high - low - 1)
        if days.months:
            picked &= _weekdays(days.weekdays, weekday_of(low), high - low)
        found |= picked << (low - first)
    if not days.months:
        found &= _weekdays(days.weekdays, weekday_of(first), end - first)
    if days.weeks:
        found &= _weeks(days, year)
    return found & _places(days.year_days, end - first)


def indexes(places: tuple[int, ...], size: int) -> set[int]:
    """Among so many things, those at places such as 1 for the first and -1 for the last."""
    return {(place - (place > 0)) % size for place in places if abs(place) <= size}


@lru_cache(maxsize=256)
def _places(places: tuple[int, ...], size: int) -> int:
    return bits.of(indexes(places, size)) if places else bits.span(0, size)


@lru_cache(maxsize=1024)
def _weekdays(weekdays: tuple[tuple[int, int], ...], first_weekday: int, size: int) -> int:
    """Those days of a month or a year."""
    if not weekdays:
        return bits.span(0, size)
    first = first_weekday - weekday_of(0)  # Any day with that weekday.
    found = on_weekdays((day for day, place in weekdays if not place), first, first + size)
    for weekday, place in weekdays:
        each = range((weekday - first_weekday) % 7, size, 7)
        if 0 < abs(place) <= len(each):
            found |= 1 << each[place - (place > 0)]
    return found


def _weeks(days: Days, year: int) -> int:
    """The first and last days of a year can lie in weeks of its neighbours."""
    found = 0
    starts = [first_week(each, days.week_start) for each in range(year - 1, year + 3)]
    for low, high in pairwise(starts):
        weeks = sum(0b1111111 << (7 * week) for week in indexes(days.weeks, (high - low) // 7))
        found |= bits.shifted(weeks, low - year_span(year)[0])
    return found
