"""Which days are open, and where a time on a closed day goes."""

from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Literal

import msgspec

from ..validation import kept_property
from . import bits
from .days import across_years, by_year, has_day, on_weekdays, year_of, year_span
from .public_holidays import holidays_in, makes_up_days
from .recent import keep_recent
from .units import day_of, weekday_of
from .words import DAY_NAMES, SHORT_DAY_NAMES

#: A schedule that lands only on holidays in this many years is taken always to do so.
HOLIDAY_YEARS = 4


class OpenDays(msgspec.Struct, dict=True):
    """`BusinessDays` that were valid, as a timer stores them."""

    roll: Literal["next", "previous", "skip"] = "next"
    weekend: tuple[str, ...] = ("sat", "sun")
    holidays: str | tuple[str, ...] = ()
    closed: tuple[date, ...] = ()
    open: tuple[date, ...] = ()

    @property
    def regions(self) -> tuple[str, ...]:
        return (self.holidays,) if isinstance(self.holidays, str) else self.holidays

    @kept_property
    def has_make_up_days(self) -> bool:
        return bool(self.regions) and all(map(makes_up_days, self.regions))

    def is_open(self, day: int) -> bool:
        return self.may_be_open(day) and has_day(self._open_in, day)

    def may_be_open(self, day: int) -> bool:
        """Whether only a holiday could close it. Holidays are slow to load."""
        return has_day(self._may_be_open_in, day)

    def why_closed(self, day: int) -> str:
        """For a day that is closed."""
        year = year_of(day)
        bit = 1 << (day - year_span(year)[0])
        if self._listed_closed.get(year, 0) & bit:
            return "listed as closed"
        if self._weekends(year) & ~self._made_up(year) & bit:
            return DAY_NAMES[weekday_of(day)]
        return next(filter(None, (holidays_in(each, year).names.get(day) for each in self.regions)))

    def keep(self, days: int, first: int, end: int) -> int:
        """The open ones among these days from `first` up to `end`."""
        days = self.keep_but_for_holidays(days, first, end)
        return days and days & across_years(self._open_in, first, end)

    def keep_but_for_holidays(self, days: int, first: int, end: int) -> int:
        return days and days & across_years(self._may_be_open_in, first, end)

    def nearest_open(self, day: int, step: int) -> int:
        """`day` if it is open, else the first open day in the direction of `step`."""
        while True:
            year = year_of(day)
            first, end = year_span(year)
            if step > 0 and (later := self._open_in(year) >> (day - first)):
                return day + bits.lowest(later)
            if step < 0 and (earlier := self._open_in(year) & bits.span(0, day - first + 1)):
                return first + earlier.bit_length() - 1
            day = end if step > 0 else first - 1

    def move_day(self, day: int) -> int | None:
        """Where a day's times go, or None if they are skipped."""
        if self.roll == "skip":
            return day if self.is_open(day) else None
        return self.nearest_open(day, 1 if self.roll == "next" else -1)

    def sources(self, first: int, end: int) -> tuple[int, int]:
        """The days from `first` up to `end`, and the closed days that roll into them."""
        if self.roll == "next":
            first = self.nearest_open(first - 1, -1) + 1
        elif self.roll == "previous":
            end = self.nearest_open(end, 1)
        return first, end

    def move_days(self, wanted: Callable[[int, int], int], first: int, end: int) -> int:
        """The days from `first` up to `end` that fire, given the days wanted in any span."""
        if self.roll == "skip":
            return self.keep(wanted(first, end), first, end)
        low, high = self.sources(first, end)
        days, open_days = wanted(low, high), across_years(self._open_in, low, high)
        if self.roll == "next":
            days = roll_forward(days, open_days, high - low)
        else:
            size = high - low
            backward = bits.mirrored(days, size), bits.mirrored(open_days, size)
            days = bits.mirrored(roll_forward(*backward, size), size)
        return days >> (first - low) & bits.span(0, end - first)

    @property
    def longest_roll_days(self) -> int:
        """No day moves further than this, even if only one day of the week is ever open."""
        return 0 if self.roll == "skip" else 366 + 7 * len(self.closed)

    @kept_property
    def _listed_closed(self) -> dict[int, int]:
        return by_year(map(day_of, self.closed))

    @kept_property
    def _listed_open(self) -> dict[int, int]:
        return by_year(map(day_of, self.open))

    @keep_recent(8)
    def _may_be_open_in(self, year: int) -> int:
        return self._all_but(0 if self.has_make_up_days else self._weekends(year), year)

    @keep_recent(8)
    def _open_in(self, year: int) -> int:
        closed = self._weekends(year) & ~self._made_up(year)
        for region in self.regions:
            closed |= holidays_in(region, year).days
        return self._all_but(closed, year)

    def _all_but(self, closed: int, year: int) -> int:
        """The days of the year less these. The listed dates overrule them."""
        first, end = year_span(year)
        closed |= self._listed_closed.get(year, 0)
        return bits.span(0, end - first) & ~closed | self._listed_open.get(year, 0)

    def _weekends(self, year: int) -> int:
        return on_weekdays(map(SHORT_DAY_NAMES.index, self.weekend), *year_span(year))

    def _made_up(self, year: int) -> int:
        """The weekend days that are working days in every region."""
        days = -self.has_make_up_days
        for region in self.regions:
            days = days and days & holidays_in(region, year).make_up_days
        return days


def roll_forward(days: int, open_days: int, size: int) -> int:
    """Move each of `size` days that is not open to the next that is."""
    closed = bits.span(0, size) & ~open_days
    # In the sum, a day in a run of closed ones carries to the first bit after that run.
    return (((days & closed) + closed) | days) & open_days


read_open_days = lru_cache(maxsize=256)(msgspec.json.Decoder(OpenDays).decode)
