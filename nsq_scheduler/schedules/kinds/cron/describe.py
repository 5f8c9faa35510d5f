"""A cron expression in English. It is worded from the values that fire, not from the text."""

from ...words import (
    DAY_NAMES,
    MONTH_NAMES,
    join,
    listed_times,
    nth,
    ordinal,
    ranges,
    repeated_times,
)
from .days import LAST, CronDays
from .expression import Cron


def describe_cron(cron: Cron) -> str:
    listed = listed_times(cron.hours, cron.minutes, cron.seconds)
    times = listed or repeated_times(cron.hours, cron.minutes, cron.seconds)
    days = _days(cron.days) or ("every day" if listed else "")
    if len(cron.days.months) < 12:
        months = join(ranges(cron.days.months, lambda month: MONTH_NAMES[month - 1]))
        days = f"{days}, in {months}" if days else f"in {months}"
    words = f"{times}{' ' if listed else ', '}{days}" if days else times
    return words[0].upper() + words[1:]


def _days(days: CronDays) -> str:
    """Empty for every day."""
    any_date, any_weekday = len(days.days) == 31, len(days.weekdays) == 7
    if (any_date and any_weekday) or (days.either and (any_date or any_weekday)):
        return ""
    if any_weekday:
        return f"on {_dates(days)}"
    if any_date:
        return f"on {_weekdays(days, 'and')}"
    if days.either:
        return f"on {_dates(days)} or on {_weekdays(days, 'or')}"
    return f"on {_dates(days)}, but only if that is {_weekdays(days, 'or')}"


def _dates(days: CronDays) -> str:
    words = ranges(days.days, ordinal) + ["the last day"] * days.last
    words += [
        "the last weekday" if day == LAST else f"the weekday nearest the {ordinal(day)}"
        for day in days.nearest
    ]
    dates = f"the {join(words).removeprefix('the ')} of the month"
    clamped = days.clamp and max(days.days + days.nearest, default=0) > 28
    return dates + " (the last day in a shorter month)" * clamped


def _weekdays(days: CronDays, conjunction: str) -> str:
    from_monday = sorted((weekday - 1) % 7 for weekday in days.weekdays)
    words = ranges(from_monday, DAY_NAMES.__getitem__)
    words += [f"the {nth(n)} {DAY_NAMES[day - 1]} of the month" for day, n in days.nth]
    return join(words, conjunction)
