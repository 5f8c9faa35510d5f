"""`rrule`: a recurrence rule of RFC 5545."""

from ....errors import Invalid
from ...terms import Terms
from ..wall_series import WallSeries
from .describe import describe_rule
from .rule import parse_rule
from .wall_times import RuleWallTimes


class RuleSeries(WallSeries):
    def __init__(self, schedule: Terms) -> None:
        rule, business = parse_rule(schedule.rrule or ""), schedule.business_days
        if schedule.start_at is None and (part := rule.needs_start()):
            raise Invalid("start_at", f"is needed, since the rule {part}")
        if rule.drifts and business and business.roll != "skip":
            raise Invalid("business_days.roll", "can only skip, as the times differ each day")
        self._schedule = schedule
        self._times = RuleWallTimes(rule, schedule)
        super().__init__(self._times, schedule.zone, fixed_time=True)

    def describe(self) -> list[str]:
        return describe_rule(self._times, self._schedule)
