"""`every`: a fixed grid of elapsed time, less the closed days."""

from ...errors import Invalid
from ..business_days import MAX_DATES
from ..durations import spell_duration
from ..terms import Terms
from ..units import DAY, LAST_TIME
from .series import Series

SHORTEST_MS = 100
#: A grid that lands in this many closures in a row is taken always to do so.
_MAX_CLOSURES = 2 * MAX_DATES


class EverySeries(Series):
    def __init__(self, schedule: Terms) -> None:
        self._every = schedule.every or 0
        self._zone = schedule.zone
        self._business = schedule.business_days
        self._is_local = schedule.timezone != "UTC"
        if self._every < SHORTEST_MS:
            raise ValueError(f"must be at least {SHORTEST_MS} ms; a number is in ms")
        if self._business and self._business.roll != "skip":
            raise Invalid("business_days.roll", "every can only skip; use cron or rrule to roll")
        if schedule.short_months:
            raise Invalid("short_months", "applies only to cron and rrule")

    def describe(self) -> list[str]:
        # Not "every day", which would suggest that it follows the clock.
        words = "24 hours" if self._every == DAY else spell_duration(self._every)
        sentence = f"Every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"
        if self._is_local and self._every % DAY == 0:
            return [
                sentence,
                "that is elapsed time, so the local time moves when the clocks change",
            ]
        return [sentence]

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
