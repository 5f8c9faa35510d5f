"""Milliseconds, and days numbered from 1970-01-01."""

from datetime import date, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 366 * DAY

EPOCH = datetime(1970, 1, 1)
MILLISECOND = timedelta(milliseconds=1)
LAST_YEAR = 9000
LAST_TIME = (datetime(LAST_YEAR + 1, 1, 1) - EPOCH) // MILLISECOND - 1

_EPOCH_ORDINAL = EPOCH.toordinal()


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def weekday_of(day: int) -> int:
    """Monday is 0."""
    return (day + 3) % 7
