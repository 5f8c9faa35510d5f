"""A rule's times from its start to its end, with RDATE and without EXDATE."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ... import bits
from ...days import DAY_SECONDS, by_year, has_day, year_span
from ...units import DAY, SECOND
from ...zones import Zone
from ..agenda import Pattern
from .pattern import Recurrence
from .rule import Rule


class _Listed(NamedTuple):
    #: Seconds by day.
    added: dict[int, list[int]]
    excluded: dict[int, list[int]]
    #: Sets of days by year.
    added_days: dict[int, int]
    excluded_days: dict[int, int]
    changed_days: dict[int, int]


_NONE = _Listed({}, {}, {}, {}, {})


class Bounded(Pattern):
    def __init__(self, recurring: Recurrence, rule: Rule, zone: Zone, start: int, end: int) -> None:
        """The rule itself gives the readings from `start` up to `end`."""
        self._recurring, self.times = recurring, recurring.times
        self._start, self._end = -(-start // SECOND), -(-end // SECOND)
        self._first, self._last = self._start // DAY_SECONDS, (self._end - 1) // DAY_SECONDS
        self._listed = _list(rule, zone, self.times) if rule.rdates or rule.exdates else _NONE

    def days_in(self, year: int) -> int:
        days = self._own_days_in(year) | self._listed.added_days.get(year, 0)
        return days & ~self._listed.excluded_days.get(year, 0)

    def special_days_in(self, year: int) -> int:
        if self._recurring.is_uneven:
            return self.days_in(year)
        first, end = year_span(year)
        special = self._listed.changed_days.get(year, 0)
        for day in (self._first, self._last):
            if first <= day < end:
                special |= 1 << (day - first)
        return special and special & self.days_in(year)

    def times_on(self, day: int) -> int:
        times = 0
        if day not in self._listed.added or has_day(self._own_days_in, day):
            times = self._recurring.times_on(day)
        if day in (self._first, self._last):
            midnight = day * DAY_SECONDS
            times &= bits.span(self._start - midnight, min(self._end - midnight, DAY_SECONDS))
        if day in self._listed.added:
            times |= bits.of(self._listed.added[day])
        if day in self._listed.excluded:
            times ^= times & bits.of(self._listed.excluded[day])
        return times

    def _own_days_in(self, year: int) -> int:
        first, end = year_span(year)
        within = bits.span(self._first - first, min(self._last + 1, end) - first)
        return within and within & self._recurring.days_in(year)


def _list(rule: Rule, zone: Zone, times: int) -> _Listed:
    added = _by_day(added_readings(rule, zone, times))
    excluded = _by_day(date.wall(zone) for date in rule.exdates if not date.is_day)
    whole_days = by_year(date.reading // DAY for date in rule.exdates if date.is_day)
    return _Listed(added, excluded, by_year(added), whole_days, by_year([*added, *excluded]))


def added_readings(rule: Rule, zone: Zone, times: int) -> list[int]:
    """Those of RDATE. A date alone stands for the rule's one time of day."""
    usual = max(times.bit_length() - 1, 0) * SECOND
    return [date.wall(zone) + usual * date.is_day for date in rule.rdates]


def _by_day(walls: Iterable[int]) -> dict[int, list[int]]:
    days = defaultdict(list)
    for wall in walls:
        days[wall // DAY].append(wall % DAY // SECOND)
    return days
