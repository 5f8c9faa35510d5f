"""Which days the day and month fields of a cron expression pick."""

from array import array
from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from itertools import product

from croniter import croniter

from ...units import day_of

#: Stands for L, in `nearest` and as the ordinal in `nth`.
LAST = -1

# A month's days depend only on its shape: its first weekday and its length. There are 28 shapes,
# and these years hold them all, so croniter need only ever search one example of each.
_EXAMPLES = {
    monthrange(year, month): datetime(year, month, 1)
    for year, month in product(range(2000, 2028), range(1, 13))
}
_LENGTHS = {2: (28, 29), 4: (30,), 6: (30,), 9: (30,), 11: (30,)}


@dataclass(frozen=True)
class CronDays:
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

    @lru_cache(maxsize=2048)  # noqa: B019  (small values, shared by all that are equal)
    def in_year(self, year: int) -> Sequence[int]:
        """The numbers of the matching days, in order."""
        found = array("i")
        for month in self.months:
            eve = day_of(date(year, month, 1)) - 1
            found.extend(eve + day for day in sorted(self._in_month(*monthrange(year, month))))
        return found

    def ever_match(self) -> bool:
        lengths = {length for month in self.months for length in _LENGTHS.get(month, (31,))}
        return any(self._in_month(*shape) for shape in product(range(7), lengths))

    def _in_month(self, first_weekday: int, length: int) -> set[int]:
        by_date = {min(day, length) for day in self.days if day <= length or self.clamp}
        if self.last:
            by_date.add(length)
        for day in self.nearest:
            if day <= length or self.clamp:
                # croniter has no LW, but moves 31W back to the end of a shorter month.
                by_date |= _search(f"{31 if day == LAST else day}W * *", first_weekday, length)
        by_weekday = {
            day for day in range(1, length + 1) if (first_weekday + day) % 7 in self.weekdays
        }
        for weekday, ordinal in self.nth:
            term = f"L{weekday}" if ordinal == LAST else f"{weekday}#{ordinal}"
            by_weekday |= _search(f"* * {term}", first_weekday, length)
        return by_date | by_weekday if self.either else by_date & by_weekday


@cache
def _search(fields: str, first_weekday: int, length: int) -> frozenset[int]:
    """The one day, if any, that croniter finds for these fields in a month of this shape."""
    start = _EXAMPLES[first_weekday, length]
    found = croniter(f"0 0 {fields}", start - timedelta(minutes=1)).get_next(datetime)
    return frozenset([found.day] if found.month == start.month else [])
