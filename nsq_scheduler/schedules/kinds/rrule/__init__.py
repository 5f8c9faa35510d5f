"""`rrule`: a recurrence rule of RFC 5545."""

from collections.abc import Iterator

from ....errors import Invalid
from ....validation import kept_property
from ...days import ALL_TIMES
from ...terms import Terms
from ...units import DAY, LAST_TIME, SECOND, YEAR
from ...zones import WIDEST_CHANGE_MS
from ..agenda import Pattern
from ..wall_series import WallSeries
from .bounded import Bounded, added_readings
from .days import Days
from .describe import describe_rule
from .pattern import Clock, recurrence
from .rule import parse_rule

#: The last time of a COUNT is found by counting, so it must be near.
COUNT_YEARS = 100
#: Nearer still where the count goes day by day, or through each clock change.
SLOW_COUNT_YEARS = 10
#: How far back missed times are counted day by day.
_UNEVEN_COUNTED_MS = 60 * DAY
_NO_END = LAST_TIME + 2 * DAY


class RuleSeries(WallSeries):
    def __init__(self, schedule: Terms) -> None:
        self._rule = rule = parse_rule(schedule.rrule or "")
        super().__init__(schedule, rule.is_fixed_time)
        start_at = schedule.start_at
        self._start = 0 if start_at is None else -(-self._zone.wall(start_at) // SECOND) * SECOND
        first_day = None if start_at is None else self._start // DAY
        self._days = Days.of(rule, first_day, bool(schedule.short_months))
        self._clock = Clock.of(rule, self._start)
        self._recurring = recurrence(rule, self._days, self._clock, self._start, ALL_TIMES)
        if self._recurring.is_uneven:
            self.counted_ms = _UNEVEN_COUNTED_MS

    def check(self) -> None:
        rule, schedule = self._rule, self._schedule
        if schedule.start_at is None and (part := rule.needs_start()):
            raise Invalid("start_at", f"is needed, since the rule {part}")
        only_skips = "can only skip, as the times differ each day"
        if rule.drifts and schedule.open_days and schedule.open_days.roll != "skip":
            raise Invalid("business_days.roll", only_skips)
        if rule.drifts and schedule.open_hours and not schedule.open_hours.skips:
            raise Invalid("window.roll", only_skips)
        if rule.limit and self._near_last is None:
            years = self._count_years
            # Where it is quick to tell, one with no time at all is refused as that.
            if years < COUNT_YEARS or self._nth(1, years) is not None:
                raise ValueError(f"COUNT is not reached within {years} years; leave it out")
        if rule.rdates:
            self._check_added()

    def next(self, after: int, grid: int) -> int | None:
        time = super().next(after, grid)
        if time is not None and time in self._over:
            return super().next(self._over.stop - 1, grid)
        return time

    def count(self, after: int, until: int, grid: int) -> int:
        total = super().count(after, until, grid)
        low, high = max(after, self._over.start - 1), min(until, self._over.stop - 1)
        return total - super().count(low, high, grid) if low < high else total

    def between(self, after: int, until: int, grid: int, most: int) -> Iterator[int]:
        times = super().between(after, until, grid, most + len(self._over) // SECOND)
        return (time for time in times if time not in self._over)

    def describe(self) -> list[str]:
        return describe_rule(self._rule, self._days, self._clock, self._schedule)

    def _pattern(self) -> Pattern:
        recurring, window = self._recurring, self._schedule.open_hours
        if recurring.is_uneven and window and window.skips:
            recurring = recurrence(self._rule, self._days, self._clock, self._start, window.times)
        return Bounded(recurring, self._rule, self._zone, self._earliest(), self._end())

    def _earliest(self) -> int:
        """The first reading that the rule itself can give."""
        zone, start_at = self._zone, self._schedule.start_at
        if start_at is None:
            return -DAY
        if self._fixed_time:
            return zone.reached(start_at - 1) + 1
        # The clocks may soon go back to before the start.
        return min(start for start, _, _ in zone.spans(start_at - 1, start_at + WIDEST_CHANGE_MS))

    def _end(self) -> int:
        """The reading before which UNTIL or COUNT stops it."""
        if self._last is None:
            return _NO_END
        last, is_instant = self._last
        return (self._zone.reached(last) if is_instant else last) + 1

    @kept_property
    def _over(self) -> range:
        """The instants after its last that repeat an earlier reading. Nearly always none."""
        if self._fixed_time or self._last is None or not self._last[1]:
            return range(0)
        last, end = self._last[0], self._end()
        spans = self._zone.spans(last, last + WIDEST_CHANGE_MS)
        stops = [min(high, end) - offset for low, high, offset in spans if low < end]
        return range(last + 1, max(stops, default=last + 1))

    @kept_property
    def _last(self) -> tuple[int, bool] | None:
        """The latest time, and whether that is an instant rather than a reading."""
        until, count = self._rule.until, self._rule.limit
        if until:
            return until.reading + (DAY - 1) * until.is_day, until.is_utc
        if not count:
            return None
        last = self._near_last
        if last is None and self._count_years < COUNT_YEARS:  # Earlier releases stored such rules.
            last = self._nth(count, COUNT_YEARS)
        return None if last is None else (last, not self._fixed_time)

    @kept_property
    def _near_last(self) -> int | None:
        return self._nth(self._rule.limit or 1, self._count_years)

    @property
    def _count_years(self) -> int:
        is_slow = self._rule.drifts or not self._fixed_time
        return SLOW_COUNT_YEARS if is_slow else COUNT_YEARS

    def _nth(self, count: int, years: int) -> int | None:
        """The rule's time with this number: a reading if it is fixed-time, and else an instant."""
        if self._fixed_time:
            earliest = self._earliest()
            return self._recurring.nth(count, [(earliest, earliest + years * YEAR, 0)])
        after = (self._schedule.start_at or 0) - 1
        return self._recurring.nth(count, self._zone.spans(after, after + years * YEAR))

    def _check_added(self) -> None:
        dates, times = self._rule.rdates, self._recurring.times
        if (self._rule.period < DAY or times.bit_count() != 1) and any(d.is_day for d in dates):
            raise ValueError("an RDATE needs a time, unless the rule has exactly one a day")
        if min(added_readings(self._rule, self._zone, times)) < self._earliest():
            raise ValueError("an RDATE is before the start")
