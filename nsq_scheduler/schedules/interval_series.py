"""An `every` schedule as instants: a fixed grid of elapsed time, less the closed days."""

from .business_days import MAX_CLOSED, BusinessDays
from .units import DAY, LAST_TIME
from .zones import Zone

#: A grid that lands in this many closures in a row is taken always to do so.
_MAX_CLOSURES = 2 * MAX_CLOSED


class IntervalSeries:
    def __init__(self, every: int, zone: Zone, business: BusinessDays | None) -> None:
        self._every = every
        self._zone = zone
        self._business = business

    def next(self, after: int, grid: int) -> int | None:
        for _ in range(_MAX_CLOSURES):
            time = after + self._every - (after - grid) % self._every
            if self._business is None or time > LAST_TIME:
                return time
            day = self._zone.wall(time) // DAY
            if self._business.is_open(day):
                return time
            after = max(time, self._start_of(day + 1) - 1)
        return None

    def count(self, after: int, until: int, grid: int) -> int:
        total = self._on_grid(after, until, grid)
        if self._business:
            for day in range(self._zone.wall(after) // DAY, self._zone.wall(until) // DAY + 1):
                if not self._business.is_open(day):
                    eve, end = self._start_of(day) - 1, self._start_of(day + 1) - 1
                    total -= self._on_grid(max(after, eve), min(until, end), grid)
        return total

    def _on_grid(self, after: int, until: int, grid: int) -> int:
        return (until - grid) // self._every - (after - grid) // self._every

    def _start_of(self, day: int) -> int:
        return self._zone.instant(day * DAY)
