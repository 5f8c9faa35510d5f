"""The days and times that a rule picks, with no beginning or end.

They are worked out for any year on its own, so a rule is never walked from its start.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, repeat
from typing import NamedTuple

from ... import bits
from ...days import (
    ALL_TIMES,
    DAY_SECONDS,
    across_years,
    month_starts,
    times_of,
    year_of,
    year_span,
)
from ...recent import keep_recent
from ...units import DAY, HOUR, MINUTE, SECOND, date_of
from ..agenda import Pattern, pieces
from .days import Days, first_week, indexes
from .rule import Rule


class Clock(NamedTuple):
    """The BY parts that choose times of day, filled in from the start."""

    hours: Sequence[int]
    minutes: Sequence[int]
    seconds: Sequence[int]
    #: A second, minute, hour or day.
    period: int

    @classmethod
    def of(cls, rule: Rule, start: int) -> "Clock":
        period = min(rule.period, DAY)
        return cls(
            rule.byhour or (range(24) if period <= HOUR else (start // HOUR % 24,)),
            rule.byminute or (range(60) if period <= MINUTE else (start // MINUTE % 60,)),
            rule.bysecond or (range(60) if period <= SECOND else (start // SECOND % 60,)),
            period,
        )

    def times(self, positions: tuple[int, ...] = ()) -> int:
        """With `positions`, only those times of each period."""
        dials = self[:3]
        if not positions:
            return times_of(*dials)
        coarse = sum(unit >= self.period for unit in (HOUR, MINUTE, SECOND))
        periods = times_of(*dials[:coarse], *[(0,)] * (3 - coarse))
        fine = [(0,) if place < coarse else dial for place, dial in enumerate(dials)]
        within = Clock(fine[0], fine[1], fine[2], self.period)
        return sum(periods << within.nth(index) for index in indexes(positions, within.size))

    @property
    def size(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def nth(self, index: int) -> int:
        """That time of day, in seconds."""
        index, second = divmod(index, len(self.seconds))
        hour, minute = divmod(index, len(self.minutes))
        return self.hours[hour] * 3600 + self.minutes[minute] * 60 + self.seconds[second]


class Recurrence(Pattern):
    """A rule that has the same times on each of its days."""

    #: Whether all its days are special, as in the subclasses.
    is_uneven = False

    def __init__(self, rule: Rule, days: Days, clock: Clock, start: int, allowed: int) -> None:
        """`start` is a reading. A day with no time among those `allowed` may be left out."""
        self._rule, self._days, self._clock, self._start = rule, days, clock, start
        self._allowed = allowed
        self.times = clock.times(rule.bysetpos if rule.period <= DAY else ())
        if rule.period < DAY and rule.interval > 1 and not rule.drifts:
            self.times &= self._in_step(0)

    @keep_recent(4)
    def days_in(self, year: int) -> int:
        return self._find_days(year) if self.times else 0

    def special_days_in(self, year: int) -> int:
        return self.days_in(year) if self.is_uneven else 0

    def nth(self, count: int, spans: Iterable[tuple[int, int, int]]) -> int | None:
        """Go through spans of readings to the time with this number, and take off their offset."""
        usual = self.times.bit_count()
        for start, end, offset in spans:
            for year, days, times in pieces(start, end):
                first, days = year_span(year)[0], days & self.days_in(year)
                if times is not ALL_TIMES:
                    day = first + bits.lowest(days)
                    size = days and (self.times_on(day) & times).bit_count()
                elif self.is_uneven:
                    size = sum(self._sizes(days, first))
                else:
                    size = days.bit_count() * usual
                if count > size:
                    count -= size
                    continue
                if times is ALL_TIMES:
                    day, count = self._nth_day(count, days, first)
                second = bits.nth(self.times_on(day) & times, count - 1)
                return day * DAY + second * SECOND - offset
        return None

    def _nth_day(self, count: int, days: int, first: int) -> tuple[int, int]:
        """The day that has the time with this number, and its number within that day."""
        before = [0, *accumulate(self._sizes(days, first))]
        index = bisect_left(before, count) - 1
        return first + bits.nth(days, index), count - before[index]

    def _sizes(self, days: int, first: int) -> Iterator[int]:
        """How many times each of these days of a year has."""
        return repeat(self.times.bit_count(), days.bit_count())

    def _phase(self, day: int) -> int:
        """How many seconds after this midnight a period that INTERVAL counts begins."""
        period = self._clock.period
        begin = self._start - self._start % period
        return (begin - day * DAY) % (period * self._rule.interval) // SECOND

    def _in_step(self, day: int) -> int:
        """The seconds of that day that lie in such periods."""
        phase = self._phase(day)
        comb = _comb(self._clock.period // SECOND, self._rule.interval)
        return comb << phase if phase < DAY_SECONDS else 0

    def _find_days(self, year: int) -> int:
        rule, (first, end) = self._rule, year_span(year)
        if rule.period > DAY and rule.bysetpos:
            picks = (bits.shifted(pick.days, low - first) for low, pick in self._picks_in(year))
            return sum(picks) & bits.span(0, end - first)
        days = self._days.in_year(year)
        if rule.interval == 1 or rule.period < DAY or not days:
            return days
        if rule.freq in ("DAILY", "WEEKLY"):
            size = rule.period // DAY
            low = self._first_period(first, size)
            in_step = bits.repeated(bits.span(0, size), size * rule.interval, max(end - low, 0))
            return days & bits.shifted(in_step, low - first)
        return days & sum(bits.span(a - first, b - first) for a, b in self._periods(first, end))

    def _first_period(self, first: int, size: int) -> int:
        """The first day of the earliest day or week that is counted, and not over by `first`."""
        begin = self._start // DAY
        begin -= (begin + 3 - self._rule.wkst) % size  # Day 0 is a Thursday.
        earliest = first - size + 1
        return earliest + (begin - earliest) % (size * self._rule.interval)

    def _periods(self, first: int, end: int) -> list[tuple[int, int]]:
        """The weeks, months or years that INTERVAL counts and that touch these days of a year."""
        rule, year, begin = self._rule, year_of(first), date_of(self._start // DAY)
        if rule.freq == "WEEKLY":
            lows = range(self._first_period(first, 7), end, 7 * rule.interval)
            return [(low, low + 7) for low in lows]
        if rule.freq == "MONTHLY":
            starts, passed = month_starts(year), (year - begin.year) * 12 - (begin.month - 1)
            periods = [
                (starts[m], starts[m + 1])
                for m in range(-passed % rule.interval, 12, rule.interval)
            ]
        else:
            # With BYWEEKNO a year runs from its first week to its last.
            years = range(begin.year - 1, begin.year + 2)
            start_year = years[bisect_left(years, self._start // DAY + 1, key=self._new_year) - 1]
            periods = [
                (self._new_year(each), self._new_year(each + 1))
                for each in (year - 1, year, year + 1)
                if (each - start_year) % rule.interval == 0
            ]
        return [(low, high) for low, high in periods if low < end and high > first]

    def _new_year(self, year: int) -> int:
        return first_week(year, self._rule.wkst) if self._rule.byweekno else year_span(year)[0]

    def _picks_in(self, year: int) -> Iterator[tuple[int, "_Picked"]]:
        """What BYSETPOS chooses in each period that touches the year, by its first day."""
        if not (periods := self._periods(*year_span(year))):
            return
        first, pick = periods[0][0], _picker(self._clock, self._rule.bysetpos, self._allowed)
        all_days = across_years(self._days.in_year, first, periods[-1][1])
        for low, high in periods:
            yield low, pick(all_days >> (low - first) & (1 << (high - low)) - 1)


class _Drifting(Recurrence):
    """A rule whose INTERVAL does not divide the day, such as one for every 7 hours."""

    is_uneven = True

    def times_on(self, day: int) -> int:
        return self.times & self._in_step(day)

    def _sizes(self, days: int, first: int) -> Iterator[int]:
        size_of = _sizes_by_phase(self.times, self._clock.period // SECOND, self._rule.interval)
        return map(size_of, map(self._phase, bits.members(days, first)))

    def _find_days(self, year: int) -> int:
        period, interval = self._clock.period // SECOND, self._rule.interval
        size_of = _sizes_by_phase(self.times & self._allowed, period, interval)
        phase, step = self._phase(year_span(year)[0]), period * interval
        phases = range(phase - 365 * DAY_SECONDS, phase + 1, DAY_SECONDS)  # From the last day.
        days = "".join(["1" if size_of(each % step) else "0" for each in phases])
        return int(days, 2) & self._days.in_year(year)


class _Positioned(Recurrence):
    """A rule whose BYSETPOS chooses among several times a day, over a week or more."""

    is_uneven = True

    def times_on(self, day: int) -> int:
        return bits.of(self._seconds_in(year_of(day))[day])

    def _sizes(self, days: int, first: int) -> Iterator[int]:
        seconds = self._seconds_in(year_of(first))
        return (len(seconds[day]) for day in bits.members(days, first))

    @keep_recent(2)
    def _seconds_in(self, year: int) -> dict[int, list[int]]:
        return {
            low + day: seconds
            for low, pick in self._picks_in(year)
            for day, seconds in pick.seconds.items()
        }


def recurrence(rule: Rule, days: Days, clock: Clock, start: int, allowed: int) -> Recurrence:
    kind = Recurrence
    if rule.drifts:
        kind = _Drifting
    elif rule.period > DAY and rule.bysetpos and clock.size > 1:
        kind = _Positioned
    return kind(rule, days, clock, start, allowed)


class _Picked(NamedTuple):
    days: int
    #: By the day's place in the period.
    seconds: dict[int, list[int]]


@lru_cache(maxsize=16)
def _picker(clock: Clock, positions: tuple[int, ...], allowed: int) -> Callable[[int], _Picked]:
    return cache(partial(_pick, clock, positions, allowed))


def _pick(clock: Clock, positions: tuple[int, ...], allowed: int, days: int) -> _Picked:
    """What BYSETPOS chooses among these days of one period."""
    listed, seconds = list(bits.members(days)), defaultdict(list)
    for index in indexes(positions, len(listed) * clock.size):
        day, second = listed[index // clock.size], clock.nth(index % clock.size)
        if allowed is ALL_TIMES or allowed >> second & 1:
            seconds[day].append(second)
    return _Picked(bits.of(seconds), seconds)


@lru_cache(maxsize=256)
def _comb(period: int, interval: int) -> int:
    """The seconds of a day that lie in every so many periods, from the first."""
    return bits.repeated(bits.span(0, period), period * interval, DAY_SECONDS)


@lru_cache(maxsize=16)
def _sizes_by_phase(times: int, period: int, interval: int) -> Callable[[int], int]:
    """How many of these times a day has. A slice of text is much quicker to count than its bits."""
    if not times:
        return lambda _: 0
    periods = seconds = f"{times:0{DAY_SECONDS}b}"[::-1]
    if period > 1:
        starts = range(0, DAY_SECONDS, period)
        periods = "".join(["1" if "1" in seconds[at : at + period] else "0" for at in starts])
    each = times.bit_count() // periods.count("1")
    return cache(lambda phase: each * periods[phase // period :: interval].count("1"))
