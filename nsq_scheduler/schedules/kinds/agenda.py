"""The clock readings of a cron expression or a rule, on open days and within the window."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from operator import or_
from typing import NamedTuple

from .. import bits
from ..days import ALL_TIMES, DAY_SECONDS, across_years, year_of, year_span
from ..open_days import HOLIDAY_YEARS, roll_forward
from ..recent import keep_recent
from ..terms import Terms
from ..units import DAY, SECOND
from .series import SEARCH_YEARS

#: Gives a set of days, from a first day up to an end.
_DaysBetween = Callable[[int, int], int]


class Pattern(ABC):
    """The days and times that a schedule asks for, as the sets of `days`."""

    #: The times of each day that is not special.
    times: int

    @abstractmethod
    def days_in(self, year: int) -> int: ...

    def special_days_in(self, year: int) -> int:
        """Those of its days that have times of their own."""
        return 0

    def times_on(self, day: int) -> int:
        """For one of its days."""
        return self.times


class Piece(NamedTuple):
    """Whole days of one year, or some seconds of one day."""

    year: int
    days: int
    times: int


def pieces(start: int, end: int) -> Iterator[Piece]:
    """The readings from `start` up to `end`, in order."""
    start, end = -(-start // SECOND), -(-end // SECOND)
    while start < end:
        day, second = divmod(start, DAY_SECONDS)
        year = year_of(day)
        first, next_year = year_span(year)
        if second or end - start < DAY_SECONDS:
            until = day + 1
            times = bits.span(second, min(end - day * DAY_SECONDS, DAY_SECONDS))
        else:
            until, times = min(end // DAY_SECONDS, next_year), ALL_TIMES
        yield Piece(year, bits.span(day - first, until - first), times)
        start = until * DAY_SECONDS


class _Year(NamedTuple):
    """The days that fire, after closed ones have moved."""

    first: int
    #: Those that get the pattern's usual times.
    usual: int
    #: Those that get the window's opening, for usual times after it closed on an earlier day.
    reopened: int
    #: Those that get something from a special day.
    special: int


class Agenda:
    def __init__(self, pattern: Pattern, schedule: Terms) -> None:
        self._pattern = pattern
        self._business, self._window = schedule.open_days, schedule.open_hours
        self._opening = 1 << (self._window.opens // SECOND) if self._window else 0
        self._times = self._same_day(pattern.times)

    def first_from(self, wall: int) -> int | None:
        """The first reading at or after `wall`."""
        today, second = divmod(-(-wall // SECOND), DAY_SECONDS)
        start, lost_to_holidays = year_of(today), 0
        for year in range(start, start + SEARCH_YEARS + 1):
            first, usual, reopened, special = plan = self._plan(year)
            firing = usual | reopened | special
            days = firing >> (today - first) << (today - first) if year == start else firing
            while days:
                day = first + bits.lowest(days)
                passed = second if day == today else 0
                if times := self._times_on(day, plan) >> passed:
                    return day * DAY + (passed + bits.lowest(times)) * SECOND
                days &= days - 1
            lost_to_holidays += not firing and self._is_lost_to_holidays(year)
            if lost_to_holidays == HOLIDAY_YEARS:
                break
        return None

    def count(self, start: int, end: int) -> int:
        """How many readings are at or after `start` and before `end`."""
        total = 0
        for year, days, times in pieces(start, end):
            first, usual, reopened, special = plan = self._plan(year)
            for day in bits.members(days & special, first):
                total += (self._times_on(day, plan) & times).bit_count()
            for alike in (usual & reopened, usual & ~reopened, reopened & ~usual):
                if alike := alike & days & ~special:
                    each = self._times_on(first + bits.lowest(alike), plan) & times
                    total += alike.bit_count() * each.bit_count()
        return total

    def between(self, start: int, end: int, most: int) -> Iterator[int]:
        """Those readings themselves, with `most` of them a day at most."""
        for year, days, times in pieces(start, end):
            first, usual, reopened, special = plan = self._plan(year)
            listed, seconds = 0, []
            for day in bits.members(days & (usual | reopened | special), first):
                if (own := self._times_on(day, plan)) != listed:
                    listed, seconds = own, list(islice(bits.members(own & times), most))
                for second in seconds:
                    yield day * DAY + second * SECOND

    @keep_recent(4)
    def _plan(self, year: int) -> _Year:
        first, end = year_span(year)
        business, pattern = self._business, self._pattern
        if business is None and self._window is None:
            special = pattern.special_days_in(year)
            return _Year(first, pattern.days_in(year) & ~special, 0, special)
        margin = 1 + (business.longest_roll_days if business else 0)
        if not (pattern.days_in(year) or self._all_days(first - margin, end + margin)):
            return _Year(first, 0, 0, 0)  # With no holidays loaded.
        usual = reopened = 0
        if self._times:
            usual = self._moved(self._usual_days, first, end)
        if self._is_late(pattern.times):
            reopened = self._reopened(self._usual_days, first, end)
        special = self._moved(self._special_days, first, end)
        if self._is_late(ALL_TIMES):
            special |= self._reopened(self._special_days, first, end)
        return _Year(first, usual, reopened, special)

    def _times_on(self, day: int, plan: _Year) -> int:
        bit = 1 << (day - plan.first)
        times = self._times if plan.usual & bit else 0
        if plan.reopened & bit:
            times |= self._opening
        return times | self._from_special(day) if plan.special & bit else times

    @keep_recent(1)
    def _from_special(self, day: int) -> int:
        """The times that this day gets from special days."""
        low, high = self._business.sources(day, day + 1) if self._business else (day, day + 1)
        times = self._same_day(
            reduce(or_, self._special_times(self._special_days(low, high), low), 0)
        )
        if self._is_late(ALL_TIMES):
            eves = self._special_times(*self._eves(self._special_days, day, day + 1))
            times |= self._opening if any(map(self._is_late, eves)) else 0
        return times

    def _special_times(self, days: int, first: int) -> Iterator[int]:
        return map(self._pattern.times_on, bits.members(days, first))

    def _same_day(self, times: int) -> int:
        """What the window leaves of a day's times on that day."""
        if not (window := self._window):
            return times
        is_early = not window.skips and times & ~window.times & (self._opening - 1)
        return times & window.times | (self._opening if is_early else 0)

    def _is_late(self, times: int) -> bool:
        """Whether any of these times waits for the window to open on a later day."""
        if not (window := self._window) or window.skips or window.closes < window.opens:
            return False
        return times.bit_length() > window.closes // SECOND

    def _moved(self, wanted: _DaysBetween, first: int, end: int) -> int:
        business = self._business
        return business.move_days(wanted, first, end) if business else wanted(first, end)

    def _reopened(self, wanted: _DaysBetween, first: int, end: int) -> int:
        """The first open day after each wanted one."""
        days, low = self._eves(wanted, first, end)
        days <<= 1
        if self._business:
            open_days = self._business.keep(bits.span(0, end - low), low, end)
            days = roll_forward(days, open_days, end - low)
        return days >> (first - low)

    def _eves(self, wanted: _DaysBetween, first: int, end: int) -> tuple[int, int]:
        """The wanted days whose late times can land in this span, and the day of their bit 0."""
        business = self._business
        low = business.nearest_open(first - 1, -1) if business else first - 1
        days = wanted(low, end - 1)
        if business and business.roll == "skip":
            days = business.keep(days, low, end - 1)
        return days, low

    def _is_lost_to_holidays(self, year: int) -> bool:
        business = self._business
        if not (business and business.regions and business.roll == "skip"):
            return False
        return bool(business.keep_but_for_holidays(self._pattern.days_in(year), *year_span(year)))

    def _usual_days_in(self, year: int) -> int:
        return self._pattern.days_in(year) & ~self._pattern.special_days_in(year)

    def _all_days(self, first: int, end: int) -> int:
        return across_years(self._pattern.days_in, first, end)

    def _usual_days(self, first: int, end: int) -> int:
        return across_years(self._usual_days_in, first, end)

    def _special_days(self, first: int, end: int) -> int:
        return across_years(self._pattern.special_days_in, first, end)
