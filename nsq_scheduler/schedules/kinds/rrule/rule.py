"""Reads a rule. dateutil is not used: it accepts rules that it then gets wrong."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from ....validation import unknown
from ...units import DAY, EPOCH, HOUR, MILLISECOND, MINUTE, SECOND, WEEK, YEAR
from ...zones import Zone
from ..series import SEARCH_YEARS

MAX_SECONDLY_INTERVAL = 3600

#: The longest that one period of each frequency can be.
PERIOD_MS = {
    "SECONDLY": SECOND,
    "MINUTELY": MINUTE,
    "HOURLY": HOUR,
    "DAILY": DAY,
    "WEEKLY": WEEK,
    "MONTHLY": 31 * DAY,
    "YEARLY": YEAR,
}
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
#: A list that may go below 0 counts from the end, and has no 0.
_LISTS = {
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
#: In canonical order.
PARTS = (
    *("FREQ", "INTERVAL", "BYMONTH", "BYWEEKNO", "BYYEARDAY", "BYMONTHDAY", "BYDAY"),
    *("BYHOUR", "BYMINUTE", "BYSECOND", "BYSETPOS", "WKST", "COUNT", "UNTIL"),
)
_FORBIDDEN = {
    "BYWEEKNO": PERIOD_MS.keys() - {"YEARLY"},
    "BYYEARDAY": {"DAILY", "WEEKLY", "MONTHLY"},
    "BYMONTHDAY": {"WEEKLY"},
}
_MOMENT = re.compile(r"(?:19[7-9]|[2-9]\d\d)\d{5}(?:T\d{6}Z?)?", re.ASCII)
#: Some programs write the year 9999 for "never", where a zone's arithmetic would overflow.
_NEVER = datetime(9500, 1, 1)


class Moment(NamedTuple):
    """A date as iCalendar writes it: 20270304, 20270304T090000 or 20270304T090000Z."""

    reading: int
    is_utc: bool
    is_day: bool

    def wall(self, zone: Zone) -> int:
        return zone.wall(self.reading) if self.is_utc else self.reading


class Rule(NamedTuple):
    freq: str
    interval: int
    bymonth: tuple[int, ...]
    byweekno: tuple[int, ...]
    byyearday: tuple[int, ...]
    bymonthday: tuple[int, ...]
    #: As (weekday, ordinal). Monday is 0, and the ordinal 0 means every one.
    byday: tuple[tuple[int, int], ...]
    byhour: tuple[int, ...]
    byminute: tuple[int, ...]
    bysecond: tuple[int, ...]
    bysetpos: tuple[int, ...]
    wkst: int
    #: COUNT
    limit: int | None
    until: Moment | None
    exdates: tuple[Moment, ...]
    rdates: tuple[Moment, ...]

    @property
    def period(self) -> int:
        return PERIOD_MS[self.freq]

    @property
    def drifts(self) -> bool:
        """Whether it steps through the day by an interval that does not divide it."""
        return self.period < DAY and DAY % (self.period * self.interval) != 0

    @property
    def names_days(self) -> bool:
        return self.period <= DAY or any((self.byyearday, self.bymonthday, self.byday))

    @property
    def is_fixed_time(self) -> bool:
        """Otherwise it goes on through a clock change, as cron's */15 does."""
        return bool(self.byhour) or self.period * self.interval >= DAY

    def needs_start(self) -> str:
        """Why it means nothing without a start, if so."""
        if self.interval > 1 and (self.period >= DAY or self.drifts):
            return "counts its INTERVAL from there"
        if not self.names_days:
            return "takes its day from there"
        return "begins its COUNT there" if self.limit else ""


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule:
    """Read the canonical text that `lines.py` makes."""
    first, *others = text.removeprefix("RRULE:").split("\n")
    parts = split_parts(first)
    dates = {line.split(":")[0]: line.split(":")[1].split(",") for line in others}
    freq = parts.get("FREQ", "")
    if freq not in PERIOD_MS:
        raise ValueError(f"FREQ must be one of {', '.join(PERIOD_MS)}")
    rule = Rule(
        freq=freq,
        interval=_number("INTERVAL", parts.get("INTERVAL", "1"), 1, _longest_interval(freq)),
        byday=tuple(sorted(map(_weekday, _items(parts, "BYDAY")))),
        wkst=_weekday(parts.get("WKST", "MO"))[0],
        limit=_number("COUNT", parts["COUNT"], 1, 2**31 - 1) if "COUNT" in parts else None,
        until=parse_moment(parts["UNTIL"]) if "UNTIL" in parts else None,
        exdates=tuple(map(parse_moment, dates.get("EXDATE", ()))),
        rdates=tuple(map(parse_moment, dates.get("RDATE", ()))),
        **{name.lower(): _numbers(parts, name) for name in _LISTS},
    )
    _check(rule, parts)
    return rule


def split_parts(text: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in filter(None, text.split(";")):
        name, equals, value = part.partition("=")
        if not equals or not value:
            raise ValueError(
                f"cannot read {part[:40]!r}; expected parts as in FREQ=WEEKLY;BYDAY=TU"
            )
        if name in ("RSCALE", "SKIP"):
            raise ValueError(f'{name} is not supported; for month ends use "short_months": "last"')
        if name not in PARTS:
            raise ValueError(unknown("part", name, map(str.lower, PARTS)))
        if parts.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice")
    return parts


def parse_moment(text: str) -> Moment:
    if not _MOMENT.fullmatch(text):
        raise ValueError(
            f"cannot read {text[:40]!r}; expected a date from 1970 on, as 20270304T090000"
        )
    try:
        moment = min(datetime.fromisoformat(text[:15]), _NEVER)
    except ValueError as error:
        raise ValueError(f"{text!r} is not a real time: {error}") from None
    return Moment((moment - EPOCH) // MILLISECOND, text[-1] == "Z", "T" not in text)


def _check(rule: Rule, parts: dict[str, str]) -> None:
    for name, frequencies in _FORBIDDEN.items():
        if name in parts and rule.freq in frequencies:
            raise ValueError(f"{name} cannot go with FREQ={rule.freq}")
    if rule.limit and rule.until:
        raise ValueError("give COUNT or UNTIL, not both")
    if rule.bysetpos and sum(name.startswith("BY") for name in parts) == 1:
        raise ValueError("BYSETPOS needs another BY part to choose from")
    if furthest := max((abs(ordinal) for _, ordinal in rule.byday), default=0):
        if rule.period <= WEEK or rule.byweekno:
            raise ValueError(
                "a numbered BYDAY, such as 2TU, needs MONTHLY or YEARLY and no BYWEEKNO"
            )
        if furthest > (5 if rule.freq == "MONTHLY" or rule.bymonth else 53):
            raise ValueError("BYDAY: a weekday comes 5 times at most in a month, and 53 in a year")


def _longest_interval(freq: str) -> int:
    return MAX_SECONDLY_INTERVAL if freq == "SECONDLY" else SEARCH_YEARS * YEAR // PERIOD_MS[freq]


def _items(parts: dict[str, str], name: str) -> list[str]:
    return parts[name].split(",") if name in parts else []


def _numbers(parts: dict[str, str], name: str) -> tuple[int, ...]:
    return tuple(sorted({_number(name, item, *_LISTS[name]) for item in _items(parts, name)}))


def _number(name: str, text: str, low: int, high: int) -> int:
    number = int(text) if re.fullmatch(r"[+-]?[0-9]{1,10}", text) else None
    if number is None or not low <= number <= high or (low < 0 and number == 0):
        expected = f"1 to {high}, or -1 to {low} from the end" if low < 0 else f"{low} to {high}"
        raise ValueError(f"{name}: expected {expected}, not {text[:20]!r}")
    return number


def _weekday(text: str) -> tuple[int, int]:
    match = re.fullmatch(rf"([+-]?[1-9][0-9]?)?({'|'.join(WEEKDAYS)})", text)
    if not match:
        raise ValueError(f"expected a weekday such as TU, 2TU or -1FR, not {text[:20]!r}")
    return WEEKDAYS.index(match[2]), int(match[1] or 0)
