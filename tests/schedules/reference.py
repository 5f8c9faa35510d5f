"""Cron the slow way: read the clock at every step and ask whether the expression matches.

It shares no code with the product, and uses no cron library.
"""

from calendar import monthrange
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

STEP = timedelta(minutes=1)


@cache
def zone(name):
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, name)


@cache
def values(field, low, high):
    found = set()
    for term in field.split(","):
        span, _, step = term.partition("/")
        if span == "*":
            first, last = low, high
        else:
            first, _, last = span.partition("-")
            first, last = int(first), int(last or (high if step else first))
        if first > last:  # It wraps. The week has seven days, though 0 and 7 both name one.
            cycle = 7 if high == 7 else high - low + 1
            walk = [low + (value - low) % cycle for value in range(first, last + cycle + 1)]
        else:
            walk = range(first, last + 1)
        found.update(walk[:: int(step or 1)])
    return {value % 7 for value in found} if high == 7 else found


def date_matches(term, day):
    length = monthrange(day.year, day.month)[1]
    if term == "L":
        return day.day == length
    if term.endswith("W"):
        aim = length if term == "LW" else int(term[:-1])
        weekdays = [n for n in range(1, length + 1) if day.replace(day=n).weekday() < 5]
        return aim <= length and day.day == min(weekdays, key=lambda n: abs(n - aim))
    return day.day in values(term, 1, 31)


def weekday_matches(term, day):
    weekday = day.isoweekday() % 7
    if term.endswith("L"):
        return weekday == int(term[0]) % 7 and (day + timedelta(7)).month != day.month
    if "#" in term:
        return weekday == int(term[0]) % 7 and (day.day + 6) // 7 == int(term[2])
    return weekday in values(term, 0, 7)


@cache
def day_matches(dates, months, weekdays, day):
    by_date = any(date_matches(term, day) for term in dates.split(","))
    by_weekday = any(weekday_matches(term, day) for term in weekdays.split(","))
    join = all if "*" in (dates[0], weekdays[0]) else any
    return day.month in values(months, 1, 12) and join([by_date, by_weekday])


def times(expression, timezone, after, until):
    """The times of a five-field expression in (after, until], in epoch milliseconds."""
    minutes, hours, *days = expression.split()
    fixed = "*" not in (minutes[0], hours[0])

    def matches(wall):
        return (
            wall.minute in values(minutes, 0, 59)
            and wall.hour in values(hours, 0, 23)
            and day_matches(*days, wall.date())
        )

    found, reached = [], None
    for minute in range(after // 60_000 - 180, until // 60_000 + 1):
        wall = datetime.fromtimestamp(minute * 60, zone(timezone)).replace(tzinfo=None)
        if fixed and reached:
            # Every reading that the clock has newly passed: none in a repeat, many after a gap.
            due = False
            while reached < wall:
                reached += STEP
                due = due or matches(reached)
        else:
            due, reached = matches(wall), wall
        if due and minute * 60_000 > after:
            found.append(minute * 60_000)
    return found
