"""`cron`: a cron expression."""

from ...days import times_of
from ...terms import Terms
from ..agenda import Pattern
from ..wall_series import WallSeries
from .describe import describe_cron
from .expression import Cron, parse_cron


class _CronPattern(Pattern):
    def __init__(self, cron: Cron) -> None:
        self._days = cron.days
        self.times = times_of(cron.hours, cron.minutes, cron.seconds)

    def days_in(self, year: int) -> int:
        return self._days.in_year(year)


class CronSeries(WallSeries):
    def __init__(self, schedule: Terms) -> None:
        self._cron = cron = parse_cron(schedule.cron or "", bool(schedule.short_months))
        super().__init__(schedule, cron.fixed_time)

    def _pattern(self) -> Pattern:
        return _CronPattern(self._cron)

    def check(self) -> None:
        if not self._cron.days.ever_match():
            raise ValueError("can never fire: no date matches its day and month fields")

    def describe(self) -> list[str]:
        return [describe_cron(self._cron)]
