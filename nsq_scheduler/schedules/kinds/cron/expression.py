"""Cron expressions: Debian's, plus what people paste from elsewhere."""

import re
from functools import lru_cache
from typing import NamedTuple

from ....validation import unknown
from ...zones import known_zone
from .days import LAST, CronDays
from .fields import DAYS, HOURS, MINUTES, MONTHS, SECONDS, WEEKDAYS, expand, number

MAX_LENGTH = 1000
#: Each W, L or # term costs a search of its own.
MAX_SEARCHES = 12

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Cron(NamedTuple):
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: CronDays
    #: Names times of day, so fires once for each even when the clocks change.
    fixed_time: bool


def tidy_cron(expression: str) -> str:
    """The canonical spacing and letter case."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"a cron expression can have at most {MAX_LENGTH} characters")
    spaced = " ".join(expression.split())
    return spaced.lower() if spaced.startswith("@") else spaced.upper()


@lru_cache(maxsize=4096)
def parse_cron(expression: str, clamp: bool) -> Cron:
    """Read a tidy expression. With `clamp`, a day that a month lacks becomes its last."""
    second, minute, hour, day, month, weekday = _six_fields(expression)
    return Cron(
        expand(SECONDS, _terms(second)),
        expand(MINUTES, _terms(minute)),
        expand(HOURS, _terms(hour)),
        _days(day, month, weekday, clamp),
        fixed_time=not minute.startswith("*") and not hour.startswith("*"),
    )


def _six_fields(expression: str) -> list[str]:
    if expression == "@reboot":
        raise ValueError("@reboot names no time; have your service start a timer when it boots")
    if expression.startswith("@every"):
        raise ValueError('@every is not cron; use a schedule such as {"every": "5m"}')
    if expression.startswith(("TZ=", "CRON_TZ=")):
        raise ValueError("give the zone in the timezone field, not in the expression")
    fields = _MACROS.get(expression, expression).split()
    if expression.startswith("CRON("):
        raise ValueError(
            "give the expression without cron( ), and without its last field, the year"
        )
    if len(fields) > 1 and (zone := known_zone(fields[-1])):
        raise ValueError(f'give the zone as "timezone": "{zone}", not in the expression')
    if expression.startswith("@") and expression not in _MACROS:
        raise ValueError(unknown("macro", expression, _MACROS))
    if len(fields) == 6 and ("?" in (fields[2], fields[4]) or re.match(r"[12]\d{3}", fields[5])):
        raise ValueError(
            "the sixth field looks like EventBridge's year, and here seconds come first; drop it, "
            "name any weekday as in MON, and use start_at and end_at for years"
        )
    if len(fields) == 5:
        return ["0", *fields]
    if len(fields) != 6:
        year = "; a year field is not supported, use start_at and end_at" * (len(fields) == 7)
        raise ValueError(
            "expected 5 fields (minute, hour, day of month, month, day of week), "
            f"or 6 with seconds first, but found {len(fields)}{year}"
        )
    if fields[3] == "?" and re.search(r"(^|[,-])\d", fields[5]):
        raise WEEKDAYS.fault(
            "a number is ambiguous here, since Quartz counts from Sunday as 1 and cron from "
            "Sunday as 0; use names such as MON"
        )
    return fields


def _terms(field: str) -> tuple[str, ...]:
    return tuple(field.split(","))


def _days(day: str, month: str, weekday: str, clamp: bool) -> CronDays:
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    days, weekdays, nearest, nth = [], [], set(), set()
    for term in _terms(day):
        if term.startswith(("L-", "LW-")):
            raise DAYS.fault("an offset from the last day, such as L-2, is not supported")
        if term.endswith("W"):
            nearest.add(LAST if term == "LW" else number(DAYS, term[:-1]))
        elif term != "L":
            days.append(term)
    for term in _terms(weekday):
        name, hash_sign, ordinal = term.partition("#")
        if hash_sign:
            if ordinal not in ("1", "2", "3", "4", "5"):
                raise WEEKDAYS.fault("the number after # must be 1 to 5")
            nth.add((number(WEEKDAYS, name) % 7, int(ordinal)))
        elif term == "L":
            raise WEEKDAYS.fault("L needs a weekday before it, such as FRIL for the last Friday")
        elif term.endswith("L"):
            nth.add((number(WEEKDAYS, term[:-1]) % 7, LAST))
        else:
            weekdays.append(term)
    if len(nearest) + len(nth) > MAX_SEARCHES:
        raise ValueError(f"at most {MAX_SEARCHES} terms can use W, L or #")
    return CronDays(
        months=expand(MONTHS, _terms(month)),
        days=expand(DAYS, tuple(days)),
        last="L" in _terms(day),
        nearest=tuple(sorted(nearest)),
        weekdays=expand(WEEKDAYS, tuple(weekdays)),
        nth=tuple(sorted(nth)),
        either=not day.startswith("*") and not weekday.startswith("*"),
        clamp=clamp,
    )
