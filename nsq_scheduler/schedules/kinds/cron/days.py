"""Which days the day and month fields of a cron expression pick."""

from calendar import monthrange
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from croniter import croniter

from ... import bits
from ...days import like_year, month_starts
from ...units import weekday_of

#: Stands for L, in `nearest` and as the ordinal in `nth`.
LAST = -1

# A month's days depend only on its shape: its first weekday and its length. There are 28 shapes,
# and these years hold them all, so croniter need only ever search one example of each.
_EXAMPLES = {
    monthrange(year, month): datetime(year, month, 1)
    for year, month in product(range(2000, 2028), range(1, 13))
}


class CronDays(NamedTuple):
    months: tuple[int, ...]
    days: tuple[int, ...]
    #: L
    last: bool
    #: 15W, LW
    nearest: tuple[int, ...]
    #: Sunday is 0.
    weekdays: tuple[int, ...]
    #: FRI#2 and 5L, as (weekday, ordinal)
    nth: tuple[tuple[int, int], ...]
    #: A day needs to match only one of the two day fields.
    either: bool
    #: A day that a month lacks becomes its last.
    clamp: bool

    def in_year(self, year: int) -> int:
        return _in_year(self, like_year(year))

    def ever_match(self) -> bool:
        return any(map(self.in_year, range(2000, 2028)))

    def in_month(self, first_weekday: int, length: int) -> int:
        """Bit 0 is the 1st."""
        dates = {min(day, length) for day in self.days if day <= length or self.clamp}
        if self.last:
            dates.add(length)
        for day in self.nearest:
            if day <= length or self.clamp:
                # croniter has no LW, but moves 31W back to the end of a shorter month.
                dates |= _search(f"{31 if day == LAST else day}W * *", first_weekday, length)
        week = bits.of((weekday - 1 - first_weekday) % 7 for weekday in self.weekdays)
        by_date, by_weekday = bits.of(dates) >> 1, bits.repeated(week, 7, length)
        for weekday, ordinal in self.nth:
            term = f"L{weekday}" if ordinal == LAST else f"{weekday}#{ordinal}"
            by_weekday |= bits.of(_search(f"* * {term}", first_weekday, length)) >> 1
        return by_date | by_weekday if self.either else by_date & by_weekday


@lru_cache(maxsize=4096)
def _in_year(days: CronDays, year: int) -> int:
    starts, found = month_starts(year), 0
    for month in days.months:
        first, end = starts[month - 1 : month + 1]
        found |= days.in_month(weekday_of(first), end - first) << (first - starts[0])
    return found


@cache
def _search(fields: str, first_weekday: int, length: int) -> frozenset[int]:
    """The one day, if any, that croniter finds for these fields in a month of this shape."""
    start = _EXAMPLES[first_weekday, length]
    found = croniter(f"0 0 {fields}", start - timedelta(minutes=1)).get_next(datetime)
    return frozenset([found.day] if found.month == start.month else [])
