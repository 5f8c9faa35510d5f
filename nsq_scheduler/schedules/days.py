"""Sets of days and of times of day, as `bits`.

In a set of days, bit 0 is 1 January or the first day of a span. In a set of times, bit 0 is
midnight and each bit is a second.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache, lru_cache

from . import bits
from .units import DAY, SECOND, date_of, day_of, weekday_of

DAY_SECONDS = DAY // SECOND
ALL_TIMES = bits.span(0, DAY_SECONDS)

_examples: dict[tuple[int, ...], int] = {}


def year_of(day: int) -> int:
    return date_of(day).year


@cache
def year_span(year: int) -> tuple[int, int]:
    """Its first day, and that of the next year."""
    return day_of(date(year, 1, 1)), day_of(date(year + 1, 1, 1))


@cache
def month_starts(year: int) -> tuple[int, ...]:
    """The first day of each month, and of the next year."""
    return *(day_of(date(year, month, 1)) for month in range(1, 13)), year_span(year)[1]


@cache
def like_year(year: int, with_neighbours: bool = False) -> int:
    """One example of the years that have the same calendar, so that they can share an answer."""
    spans = map(year_span, (year - 1, year, year + 1) if with_neighbours else (year,))
    shape = weekday_of(year_span(year)[0]), *(end - first for first, end in spans)
    return _examples.setdefault(shape, year)


def across_years(days_in: Callable[[int], int], first: int, end: int) -> int:
    """The days from `first` up to `end`, given those of each year."""
    days = 0
    for year in range(year_of(first), year_of(end - 1) + 1):
        days |= bits.shifted(days_in(year), year_span(year)[0] - first)
    return days & bits.span(0, end - first)


def has_day(days_in: Callable[[int], int], day: int) -> bool:
    year = year_of(day)
    return bool(days_in(year) >> (day - year_span(year)[0]) & 1)


def by_year(days: Iterable[int]) -> dict[int, int]:
    """The set of days of each year that has any."""
    years: dict[int, int] = {}
    for day in days:
        year = year_of(day)
        years[year] = years.get(year, 0) | 1 << (day - day_of(date(year, 1, 1)))
    return years


def on_weekdays(weekdays: Iterable[int], first: int, end: int) -> int:
    """The days from `first` up to `end` that are one of these. Monday is 0."""
    week = bits.of((weekday - weekday_of(first)) % 7 for weekday in weekdays)
    return bits.repeated(week, 7, end - first)


@lru_cache(maxsize=1024)
def times_of(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int]) -> int:
    """Each of the seconds, in each of the minutes, in each of the hours."""
    minute = bits.of(seconds)
    hour = sum(minute << (60 * each) for each in minutes)
    return sum(hour << (3600 * each) for each in hours)
