"""A rule in English. It is worded from what the rule picks once its start has filled it in."""

from collections.abc import Sequence

from ...terms import Terms
from ...units import DAY, HOUR, MINUTE, SECOND
from ...words import (
    DAY_NAMES,
    MONTH_NAMES,
    join,
    listed_times,
    nth,
    numbered,
    ordinal,
    ranges,
    reading,
    repeated_times,
)
from ...zones import Zone
from .days import Days
from .pattern import Clock
from .rule import PERIOD_MS, Moment, Rule

_UNITS = dict(
    zip(PERIOD_MS, ("second", "minute", "hour", "day", "week", "month", "year"), strict=True)
)
#: Up to this many dates are listed one by one.
_MOST_LISTED = 3


def describe_rule(rule: Rule, days: Days, clock: Clock, schedule: Terms) -> list[str]:
    unit = _UNITS[rule.freq]
    every = f"every {unit}" if rule.interval == 1 else f"every {rule.interval} {unit}s"
    on = _days(days)
    some_months = 0 < len(days.months) < 12
    months = ranges(days.months, lambda month: MONTH_NAMES[month - 1])
    during = f"in {join(months)}" if some_months else ""
    if rule.period < DAY:
        origin = " from midnight" * (rule.interval > 1 and schedule.start_at is None)
        clauses = [f"{every}{origin} by the clock", *_dials(clock), on, during]
    else:
        dials = clock.hours, clock.minutes, clock.seconds
        if listed := listed_times(*dials):
            clauses = [f"{listed} {on or (every if rule.period == DAY else 'every day')}"]
        else:
            clauses = [repeated_times(*dials), on]
        clauses.append(during)
        if rule.interval > 1 and every not in clauses[0]:
            clauses.append(every)
    if rule.bysetpos:
        clauses.append(f"but only the {_places(rule.bysetpos)} of those times in each {unit}")
    if rule.limit:
        clauses.append("once" if rule.limit == 1 else f"{rule.limit} times")
    if rule.until:
        clauses.append(f"up to {_date(rule.until, schedule.zone)}")
    sentence = ", ".join(filter(None, clauses))
    return [sentence[0].upper() + sentence[1:], *_remarks(rule, days, schedule.zone)]


def _dials(clock: Clock) -> list[str]:
    dials = ("hour", clock.hours, HOUR, 24), ("minute", clock.minutes, MINUTE, 60)
    words = []
    for name, values, unit, size in (*dials, ("second", clock.seconds, SECOND, 60)):
        if unit >= clock.period and len(values) < size:
            words.append(f"only in {numbered(name, values)}")
        elif unit < clock.period and (name, values) != ("second", (0,)):
            words.append(f"at {numbered(name, values)}")
    return words


def _days(days: Days) -> str:
    """Empty for every day."""
    conditions = []
    if days.month_days:
        conditions.append(f"the {_numbers(days.month_days, '')} of the month")
    if days.year_days:
        conditions.append(f"the {_numbers(days.year_days, ' day')} of the year")
    if days.weekdays:
        within = "month" if days.months else "year"
        words = ranges([day for day, place in days.weekdays if not place], DAY_NAMES.__getitem__)
        words += [f"the {nth(n)} {DAY_NAMES[day]} of the {within}" for day, n in days.weekdays if n]
        conditions.append(join(words, "or" if conditions else "and"))
    words = [f"on {', but only if that is '.join(conditions)}"] if conditions else []
    if days.weeks:
        words = words or ["on every day"]
        words.append(f"in the {_numbers(days.weeks, ' week')} of the year")
    return " ".join(words)


def _numbers(values: Sequence[int], noun: str) -> str:
    """Such as "1st, 15th and last day"."""
    words = ranges([value for value in values if value > 0], ordinal)
    from_end = [nth(value) for value in values if value < 0]
    return join(words + from_end) + (noun or " day" * bool(from_end))


def _places(positions: Sequence[int]) -> str:
    return join(map(nth, sorted(positions, key=lambda place: place < 0)))


def _remarks(rule: Rule, days: Days, zone: Zone) -> list[str]:
    remarks = []
    if days.month_days and days.month_days[-1] > 28 and -1 not in days.month_days:
        lengths = {2: 28, 4: 30, 6: 30, 9: 30, 11: 30}
        if any(lengths.get(month, 31) < days.month_days[-1] for month in days.months or lengths):
            fate = "its last day stands in" if days.clamp else "it is left out"
            remarks.append(f"if a month lacks the day, {fate}")
    counts_weeks = rule.freq == "WEEKLY" and (rule.interval > 1 or rule.bysetpos)
    if rule.wkst and (counts_weeks or days.weeks):
        remarks.append(f"weeks begin on {DAY_NAMES[rule.wkst]}")
    for word, dates in (("also", rule.rdates), ("not", rule.exdates)):
        if len(dates) > _MOST_LISTED:
            remarks.append(f"{word} on {len(dates)} listed dates")
        elif dates:
            remarks.append(f"{word} on {join(_date(date, zone) for date in dates)}")
    return remarks


def _date(date: Moment, zone: Zone) -> str:
    return reading(date.wall(zone))[: 10 if date.is_day else None]
