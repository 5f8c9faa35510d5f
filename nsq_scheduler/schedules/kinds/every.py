"""`every`: a fixed grid of elapsed time, less what falls on closed days or outside the window."""

from collections.abc import Iterator

from ...errors import Invalid
from .. import bits
from ..business_days import MAX_DATES
from ..days import year_of
from ..durations import spell_duration
from ..open_days import HOLIDAY_YEARS
from ..terms import Terms
from ..units import DAY, LAST_TIME
from .series import Series

SHORTEST_MS = 100
#: A grid that lands in this many closures in a row is taken always to do so.
_MAX_CLOSURES = 2 * MAX_DATES
#: The open days are looked up this many at a time.
_BATCH_DAYS = 366


class EverySeries(Series):
    def __init__(self, schedule: Terms) -> None:
        self._schedule = schedule
        self._every = schedule.every or 0
        self._zone = schedule.zone
        self._business, self._window = schedule.open_days, schedule.open_hours
        self._is_plain = not (self._business or self._window)
        if self._is_plain:
            self.counted_ms = LAST_TIME

    def check(self) -> None:
        if self._every < SHORTEST_MS:
            raise ValueError(f"must be at least {SHORTEST_MS} ms; a number is in ms")
        only_skips = "every can only skip; use cron or rrule to roll"
        if self._business and self._business.roll != "skip":
            raise Invalid("business_days.roll", only_skips)
        if self._window and not self._window.skips:
            raise Invalid("window.roll", only_skips)
        if self._schedule.short_months:
            raise Invalid("short_months", "applies only to cron and rrule")

    def describe(self) -> list[str]:
        # Not "every day", which would suggest that it follows the clock.
        words = "24 hours" if self._every == DAY else spell_duration(self._every)
        sentence = f"Every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"
        if self._schedule.timezone != "UTC" and self._every % DAY == 0:
            return [
                sentence,
                "that is elapsed time, so the local time moves when the clocks change",
            ]
        return [sentence]

    def next(self, after: int, grid: int) -> int | None:
        time = self._step(after, grid)
        return time if self._is_plain else self._first_open(time)

    def count(self, after: int, until: int, grid: int) -> int:
        every = self._every
        return sum(
            (high - grid) // every - (low - grid) // every for low, high in self._open(after, until)
        )

    def between(self, after: int, until: int, grid: int, most: int) -> Iterator[int]:
        for low, high in self._open(after, until):
            yield from range(self._step(low, grid), high + 1, self._every)

    def _step(self, after: int, grid: int) -> int:
        return after + self._every - (after - grid) % self._every

    def _first_open(self, time: int) -> int | None:
        """`time` or the first after it on its grid that is not skipped."""
        zone, business, window = self._zone, self._business, self._window
        holiday_years = set()
        for _ in range(_MAX_CLOSURES):
            if time > LAST_TIME:
                break
            wall = zone.wall(time)
            day, wait = wall // DAY, window.wait(wall) if window else 0
            if not wait:
                if not business or business.is_open(day):
                    return time
                wait = DAY - wall % DAY
                if business.regions and business.may_be_open(day):
                    holiday_years.add(year_of(day))
                    if len(holiday_years) > HOLIDAY_YEARS:
                        break
            if wait > self._every:
                # The clock may jump during the wait, so look again when it does.
                change = next(zone.changes(time, time + wait), None)
                time = self._step((change.at if change else time + wait) - 1, time)
            else:
                time += self._every
        return None

    def _open(self, after: int, until: int) -> Iterator[tuple[int, int]]:
        """The parts of this span in which it may fire, each as such a span."""
        if self._is_plain:
            yield after, until
            return
        opens, closes = self._window[:2] if self._window else (0, DAY)
        hours = [(opens, closes)] if opens < closes else [(0, closes), (opens, DAY)]
        for start, end, offset in self._zone.spans(after, until):
            for day in self._open_days(start // DAY, (end - 1) // DAY + 1):
                for low, high in hours:
                    low, high = day * DAY + low, day * DAY + high
                    if low < start or high > end:
                        low, high = max(low, start), min(high, end)
                    if low < high:
                        yield low - offset - 1, high - offset - 1

    def _open_days(self, first: int, end: int) -> Iterator[int]:
        for low in range(first, end, _BATCH_DAYS):
            high = min(low + _BATCH_DAYS, end)
            days = bits.span(0, high - low)
            yield from bits.members(
                self._business.keep(days, low, high) if self._business else days, low
            )
