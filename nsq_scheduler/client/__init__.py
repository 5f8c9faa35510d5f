"""Start and change timers from Python, over NSQ or HTTP. See docs/python.md."""

from msgspec import Raw

from ..errors import Invalid, Misconfigured, SchedulerError, Unavailable
from .actions import call, http, publish, script
from .api import NotFound
from .clients import AsyncClient, Client
from .commands import Batch
from .history import Entry
from .replies import Rejected, Reply, Timer
from .runs import Run, Selection
from .schedules import (
    Schedule,
    after,
    at,
    cron,
    daily,
    every,
    monthly,
    next_business_day,
    rrule,
    weekly,
)
from .tags import Pause

__all__ = [
    "AsyncClient",
    "Batch",
    "Client",
    "Entry",
    "Invalid",
    "Misconfigured",
    "NotFound",
    "Pause",
    "Raw",
    "Rejected",
    "Reply",
    "Run",
    "Schedule",
    "SchedulerError",
    "Selection",
    "Timer",
    "Unavailable",
    "after",
    "at",
    "call",
    "cron",
    "daily",
    "every",
    "http",
    "monthly",
    "next_business_day",
    "publish",
    "rrule",
    "script",
    "weekly",
]
