"""The kinds of schedule that repeat. Each is a `Series`, named by the field that gives it."""

from .cron import CronSeries
from .every import EverySeries
from .rrule import RuleSeries
from .series import Series

KINDS: dict[str, type[Series]] = {"every": EverySeries, "cron": CronSeries, "rrule": RuleSeries}

__all__ = ["KINDS", "Series"]
