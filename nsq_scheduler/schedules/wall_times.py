"""A cron schedule as clock readings, before any zone: the same times on each day that fires."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from .business_days import BusinessDays
from .cron import Cron
from .cron_days import CronDays
from .units import DAY, HOUR, MINUTE, SECOND, date_of

#: The rarest date, 29 February on a given weekday, comes back within 40 years.
_SEARCH_YEARS = 40
#: A schedule that lands only on holidays in this many years is taken always to do so.
_HOLIDAY_YEARS = 4


class WallTimes:
    def __init__(self, cron: Cron, business: BusinessDays | None) -> None:
        self._days = cron.days
        self._business = business
        self._dials = ((cron.hours, HOUR), (cron.minutes, MINUTE), (cron.seconds, SECOND))
        self._per_day = len(cron.hours) * len(cron.minutes) * len(cron.seconds)

    def first_from(self, wall: int) -> int | None:
        """The first reading at or after `wall`."""
        start = date_of(wall // DAY).year
        lost_to_holidays = 0
        for year in range(start, start + _SEARCH_YEARS + 1):
            days = self._days_in(year)
            index, nth = divmod(self._before(wall, days), self._per_day)
            if index < len(days):
                return days[index] * DAY + self._time_of_day(nth)
            if not days and self._business and self._business.holidays:
                wanted = _firing_days(self._days, None, year)
                lost_to_holidays += any(map(self._business.is_open_but_for_holidays, wanted))
                if lost_to_holidays == _HOLIDAY_YEARS:
                    break
        return None

    def count(self, start: int, end: int) -> int:
        """How many readings are at or after `start` and before `end`."""
        if start >= end:
            return 0
        years = range(date_of(start // DAY).year, date_of(end // DAY).year + 1)
        return sum(
            self._before(end, days) - self._before(start, days)
            for days in map(self._days_in, years)
        )

    def _days_in(self, year: int) -> Sequence[int]:
        return _firing_days(self._days, self._business, year)

    def _before(self, wall: int, days: Sequence[int]) -> int:
        """How many readings on `days` come before `wall`."""
        # Days, hours, minutes and seconds are the digits of a number, each in a base of its own.
        rest = -(-wall // SECOND) * SECOND
        total, level = 0, True
        for values, unit in ((days, DAY), *self._dials):
            value, rest = divmod(rest, unit)
            index = bisect_left(values, value) if level else 0
            total = total * len(values) + index
            level = level and index < len(values) and values[index] == value
        return total

    def _time_of_day(self, nth: int) -> int:
        time = 0
        for values, unit in reversed(self._dials):
            nth, index = divmod(nth, len(values))
            time += values[index] * unit
        return time


@lru_cache(maxsize=2048)
def _firing_days(days: CronDays, business: BusinessDays | None, year: int) -> Sequence[int]:
    return array("i", business.move_days(year, days.in_year) if business else days.in_year(year))
