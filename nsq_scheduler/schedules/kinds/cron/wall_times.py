"""A cron schedule as clock readings, before any zone: the same times on each day that fires."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from ...business_days import BusinessDays
from ...units import DAY, HOUR, MINUTE, SECOND, date_of
from .expression import Cron

#: The rarest date, 29 February on a given weekday, comes back within 40 years.
_SEARCH_YEARS = 40
#: A schedule that lands only on holidays in this many years is taken always to do so.
_HOLIDAY_YEARS = 4


class CronWallTimes:
    def __init__(self, cron: Cron, business: BusinessDays | None) -> None:
        self._days = cron.days
        self._business = business
        self._dials = ((cron.hours, HOUR), (cron.minutes, MINUTE), (cron.seconds, SECOND))
        self._per_day = len(cron.hours) * len(cron.minutes) * len(cron.seconds)
        # Kept here, since a global cache would keep long lists of closed dates alive.
        self._days_in = lru_cache(maxsize=3)(self._firing_days)

    def first_from(self, wall: int) -> int | None:
        start = date_of(wall // DAY).year
        lost_to_holidays = 0
        for year in range(start, start + _SEARCH_YEARS + 1):
            days = self._days_in(year)
            index, nth = divmod(self._before(wall, days), self._per_day)
            if index < len(days):
                return days[index] * DAY + self._time_of_day(nth)
            if not days and self._business and self._business.holidays:
                wanted = self._days.in_year(year)
                lost_to_holidays += any(map(self._business.is_open_but_for_holidays, wanted))
                if lost_to_holidays == _HOLIDAY_YEARS:
                    break
        return None

    def count(self, start: int, end: int) -> int:
        if start >= end:
            return 0
        years = range(date_of(start // DAY).year, date_of(end // DAY).year + 1)
        return sum(
            self._before(end, days) - self._before(start, days)
            for days in map(self._days_in, years)
        )

    def _firing_days(self, year: int) -> Sequence[int]:
        if self._business is None:
            return self._days.in_year(year)
        return array("i", self._business.move_days(year, self._days.in_year))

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
