"""`cron`: a cron expression."""

from ...terms import Terms
from ..wall_series import WallSeries
from .describe import describe_cron
from .expression import parse_cron
from .wall_times import CronWallTimes


class CronSeries(WallSeries):
    def __init__(self, schedule: Terms) -> None:
        self._cron = cron = parse_cron(schedule.cron or "", bool(schedule.short_months))
        walls = CronWallTimes(cron, schedule.business_days)
        super().__init__(walls, schedule.zone, cron.fixed_time)

    def describe(self) -> list[str]:
        return [describe_cron(self._cron)]
