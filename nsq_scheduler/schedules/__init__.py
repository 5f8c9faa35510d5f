"""When a timer is next due, and how to say so. Pure: the time is always passed in.

Every instant is an int of epoch milliseconds, and every duration an int of milliseconds.
"""

from .business_days import BusinessDays
from .durations import Duration, format_duration, format_offset, parse_duration, parse_offset
from .preview import preview, show_preview
from .reading import read_schedule
from .schedule import Owed, Schedule
from .times import EndTime, Time, format_time, is_zero_time, parse_end_time, parse_time
from .zones import Timezone

__all__ = [
    "BusinessDays",
    "Duration",
    "EndTime",
    "Owed",
    "Schedule",
    "Time",
    "Timezone",
    "format_duration",
    "format_offset",
    "format_time",
    "is_zero_time",
    "parse_duration",
    "parse_end_time",
    "parse_offset",
    "parse_time",
    "preview",
    "read_schedule",
    "show_preview",
]
