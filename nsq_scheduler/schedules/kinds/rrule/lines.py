"""A rule as it is pasted from a calendar, with DTSTART, EXDATE and RDATE, in canonical form."""

import re
from functools import lru_cache
from typing import NamedTuple

from ...times import format_time
from ...zones import parse_timezone, zone_named
from .rule import PARTS, WEEKDAYS, parse_moment, split_parts

MAX_LENGTH = 20_000

# Calendars fold long lines and YAML joins them, so a line begins only where a name does.
_NEW_LINE = re.compile(
    r"\s(?=(?:DTSTART|DTEND|DURATION|RRULE|EXRULE|EXDATE|RDATE)[:;])"
    r"|\n(?=[A-Z-]{3,}[:;])|(?<=[0-9A-Z])\s+(?=FREQ=)",
    re.IGNORECASE,
)
_LINE = re.compile(r'([A-Z-]+)(?:;[A-Z-]+=(?:"[^"]*"|[^;:"]*))*:(.*)')
_ZONE = re.compile(r';\s*TZID\s*=\s*("[^"]*"|[^;:]*)', re.IGNORECASE)
_DEFAULTS = {"INTERVAL": "1", "WKST": "MO"}


class Pasted(NamedTuple):
    #: The rule and its dates, for `parse_rule`.
    text: str
    #: DTSTART, in ISO 8601.
    start: str | None
    timezone: str | None


class _Line(NamedTuple):
    name: str
    timezone: str | None
    value: str


@lru_cache(maxsize=256)
def read_pasted(written: str, timezone: str | None) -> Pasted:
    """`timezone` is the schedule's, if it gives one."""
    if len(written) > MAX_LENGTH:
        raise ValueError(f"a rule can have at most {MAX_LENGTH:,} characters")
    pieces = _NEW_LINE.split(written.lstrip("\ufeff").replace("\\n", "\n"))
    lines = [_line(piece) for piece in pieces if piece.strip()]
    rules, starts = ([line for line in lines if line.name == name] for name in ("RRULE", "DTSTART"))
    if len(rules) != 1 or len(starts) > 1:
        raise ValueError("expected one rule, such as FREQ=WEEKLY;BYDAY=TU, and one DTSTART at most")
    start = None
    for _, own_zone, value in starts:
        if own_zone and timezone and own_zone != timezone:
            raise ValueError(f"DTSTART is in {own_zone}, but timezone is {timezone}")
        timezone, moment = own_zone or timezone, parse_moment(value)
        start = format_time(moment.reading).removesuffix("" if moment.is_utc else "Z")
    text = _tidy_rule(rules[0].value)
    for name in ("EXDATE", "RDATE"):
        dates = {date for line in lines if line.name == name for date in _dates(line, timezone)}
        if dates:
            text += f"\n{name}:{','.join(sorted(dates))}"
    return Pasted(f"RRULE:{text}" if "\n" in text else text, start, timezone)


def _line(written: str) -> _Line:
    zone = _ZONE.search(written)
    text = "".join(written.upper().split())
    match = _LINE.fullmatch(text)
    if not match:
        return _Line("RRULE", None, text)
    name, value = match.groups()
    if name not in ("DTSTART", "RRULE", "EXDATE", "RDATE"):
        raise ValueError(
            f"{name[:40]} is not supported; give DTSTART, RRULE, EXDATE and RDATE only"
        )
    return _Line(name, parse_timezone(zone[1].strip('" ')) if zone else None, value)


def _tidy_rule(text: str) -> str:
    parts = {}
    for name, value in split_parts(text).items():
        items = {re.sub(r"^\+?0*(?=[0-9])", "", item) for item in value.split(",")}
        parts[name] = ",".join(sorted(items, key=_place))
    kept = [name for name in PARTS if name in parts and parts[name] != _DEFAULTS.get(name)]
    return ";".join(f"{name}={parts[name]}" for name in kept)


def _place(item: str) -> tuple[int, bool, int, str]:
    weekday = WEEKDAYS.index(item[-2:]) if item[-2:] in WEEKDAYS else 0
    return weekday, item.startswith("-"), len(item), item


def _dates(line: _Line, timezone: str | None) -> list[str]:
    """A time in another zone than the schedule's becomes UTC."""
    dates = []
    for text in line.value.split(","):
        moment = parse_moment(text)
        if line.timezone not in (None, timezone) and not (moment.is_utc or moment.is_day):
            instant = zone_named(line.timezone).instant(moment.reading)
            text = re.sub(r"[:-]|\.000", "", format_time(instant))
        dates.append(text)
    return dates
