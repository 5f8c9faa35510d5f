"""A cron expression in English. It is worded from the values that fire, not from the text."""

from collections.abc import Sequence
from itertools import product

from .business_days import DAY_NAMES
from .cron import Cron
from .cron_days import LAST, CronDays
from .words import join, ordinal, ranges, runs

# Not the calendar module's names, which follow the host's locale.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}
#: Up to this many times of day are listed one by one.
_MOST_LISTED = 6


def describe_cron(cron: Cron) -> str:
    listed = len(cron.hours) * len(cron.minutes) * len(cron.seconds) <= _MOST_LISTED
    times = _listed_times(cron) if listed else _repeated_times(cron)
    days = _days(cron.days) or ("every day" if listed else "")
    if len(cron.days.months) < 12:
        months = join(ranges(cron.days.months, lambda month: _MONTHS[month - 1]))
        days = f"{days}, in {months}" if days else f"in {months}"
    words = f"{times}{' ' if listed else ', '}{days}" if days else times
    return words[0].upper() + words[1:]


def _listed_times(cron: Cron) -> str:
    return "at " + join(
        f"{hour:02}:{minute:02}" + (f":{second:02}" if cron.seconds != (0,) else "")
        for hour, minute, second in product(cron.hours, cron.minutes, cron.seconds)
    )


def _repeated_times(cron: Cron) -> str:
    all_day = len(cron.hours) == 24
    if cron.seconds == (0,):
        if cron.minutes == (0,) and (hourly := _evenly(cron.hours, 24, "hour")):
            return f"{hourly}, on the hour"
        words = _evenly(cron.minutes, 60, "minute")
        words = words or f"at {_numbered('minute', cron.minutes)} of every hour"
    else:
        words = _evenly(cron.seconds, 60, "second")
        if len(cron.minutes) < 60:
            words = words or f"at {_numbered('second', cron.seconds)}"
            words += f" of {_numbered('minute', cron.minutes)} of every hour"
        words = words or f"at {_numbered('second', cron.seconds)} of every minute"
    if all_day:
        return words
    # From the first time that fires in each run of hours to the last.
    first, last = f"{cron.minutes[0]:02}", f"{cron.minutes[-1]:02}"
    if cron.seconds != (0,):
        first, last = f"{first}:{cron.seconds[0]:02}", f"{last}:{cron.seconds[-1]:02}"
    spans = [(f"{run[0]:02}:{first}", f"{run[-1]:02}:{last}") for run in runs(cron.hours)]
    if all(start == end for start, end in spans):
        return "at " + join(start for start, _ in spans)
    if first == last:
        words = "every hour"
    return f"{words} " + join(
        f"at {start}" if start == end else f"from {start} to {end}" for start, end in spans
    )


def _evenly(values: Sequence[int], cycle: int, unit: str) -> str:
    """Such as "every 15 minutes", but only if the gap holds as the cycle starts again."""
    step = cycle // len(values)
    if len(values) == 1 or list(values) != list(range(0, cycle, step)) or cycle % step:
        return ""
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _numbered(unit: str, values: Sequence[int]) -> str:
    return f"{unit}{'s' * (len(values) > 1)} {join(ranges(values))}"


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
    words += [f"the {_ORDINALS[nth]} {DAY_NAMES[day - 1]} of the month" for day, nth in days.nth]
    return join(words, conjunction)
