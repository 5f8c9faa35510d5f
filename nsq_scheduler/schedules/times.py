"""Instants as people write them: epoch milliseconds or ISO 8601."""

import re
from datetime import UTC, date, datetime
from functools import lru_cache
from math import ceil, floor
from typing import Annotated

from pydantic import BeforeValidator

from .units import DAY, EPOCH, LAST_TIME, MILLISECOND, MINUTE, SECOND, date_of
from .zones import parse_timezone, zone_named

#: 1973 in milliseconds and 5138 in seconds: a smaller number is surely seconds.
SMALLEST_NUMBER = 10**11

# fromisoformat alone is too lenient: it reads "2027-03-04+01:00" as one in the morning.
_ISO = re.compile(
    r"(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d))"
    r"(?:(?:T| +)(\d\d?:\d\d(?::\d\d)?|(?:\d\d){1,3})(?:(?:(?<=:\d\d:\d\d)|(?<=\d{6}))[.,](\d+))?"
    r" ?(Z|UTC|[+-]\d\d(?::?[0-5]\d)?)?)?"
    # Go adds the zone's short name and a monotonic reading; Java and Temporal, its IANA name.
    r"(?:(?<= [+-]\d{4}) (?:[A-Z]{1,5}|[+-]\d{2,4})(?: M=[+-][\d.]+)?|\[!?([\w/+:. ()-]+)\])?",
    re.ASCII,
)
# The part of `_ISO` that programs write, RFC 3339. The group is a fraction of a millisecond.
_match_rfc_3339 = re.compile(
    r"\d\d\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,3}+0{0,6}+(\d{1,6})?)?(?:Z|[+-]\d\d:[0-5]\d)",
    re.ASCII,
).fullmatch
_from_iso = datetime.fromisoformat
_ZERO = re.compile(r"0001-01-01([T ]00:00:00(\.0+)?(Z| ?\+00(:?00)?( UTC)?)?)?")
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
_MAX_LENGTH = 100
_EXPECTED = 'expected epoch milliseconds as a number, or ISO 8601 such as "2027-03-04T09:00:00Z"'


def is_zero_time(value: object) -> bool:
    """Whether it is the start of year 1, which Go and .NET write for a time that was never set."""
    return isinstance(value, str) and _ZERO.fullmatch(value) is not None


def parse_time(value: object, timezone: str | None = None, *, round_up: bool = True) -> int:
    """Epoch milliseconds, rounded up so that nothing fires early. Raises ValueError with the cause.

    A time that has no offset and names no zone is read in `timezone`, or refused without one.
    """
    if type(value) is int and SMALLEST_NUMBER <= value <= LAST_TIME:
        return value
    if type(value) is str and (match := _match_rfc_3339(value)):
        try:
            since = _from_iso(value) - _UTC_EPOCH
        except ValueError as error:
            raise _not_real(value, error) from None
        time = since.days * DAY + since.seconds * SECOND + since.microseconds // 1000
        if match.lastindex and round_up:
            time += 1
    elif isinstance(value, str) and len(value) <= _MAX_LENGTH:
        time = _read(value.strip(), timezone, round_up)
    elif isinstance(value, bool):
        raise ValueError(f"a boolean is not a time; {_EXPECTED}")
    elif isinstance(value, (int, float)):
        if not SMALLEST_NUMBER <= value <= LAST_TIME:  # NaN too
            raise _out_of_range(value)
        return ceil(value) if round_up else floor(value)
    elif isinstance(value, date):
        time = _read(value.isoformat(), timezone, round_up)
    else:
        raise ValueError(_EXPECTED)
    if not 0 <= time <= LAST_TIME:
        raise _out_of_range(time)
    return time


def _out_of_range(time: float) -> ValueError:
    if time < 0:
        return ValueError("times before 1970 are not accepted")
    if time < SMALLEST_NUMBER:
        return ValueError(f"{time} is too small for epoch milliseconds; is it in seconds?")
    return ValueError("times after the year 9000 are not accepted; a number is milliseconds")


def _not_real(text: str, cause: ValueError) -> ValueError:
    return ValueError(f"{text!r} is not a real time: {cause}")


def is_date(value: object) -> bool:
    """Whether it is a date with no time of day."""
    match = isinstance(value, str | date) and _ISO.fullmatch(
        str(value)[:_MAX_LENGTH].strip().upper()
    )
    return bool(match and not match[2])


def parse_end_time(value: object, timezone: str | None = None) -> int:
    """The last instant of a span. A date alone means all of that day."""
    time = parse_time(value, timezone, round_up=False)
    if not is_date(value):
        return time
    zone = zone_named(parse_timezone(zone_in(value) or timezone))
    return min(zone.instant((zone.wall(time) // DAY + 1) * DAY) - 1, LAST_TIME)


def zone_in(value: object) -> str | None:
    """The zone that a time names, as in "2027-03-04T09:00+01:00[Europe/Paris]"."""
    bracketed = isinstance(value, str) and "[" in value
    match = _ISO.fullmatch(str(value).strip().upper()) if bracketed else None
    return _zone(match[5] or "") if match else None


def _zone(name: str) -> str | None:
    # Java also puts offsets there, as in [+01:00] and [GMT+01:00].
    return parse_timezone(name) if name and ":" not in name else None


def _read(text: str, timezone: str | None, round_up: bool) -> int:
    match = _ISO.fullmatch(text.upper())
    if not match or text.isdigit():
        raise ValueError(_why_unreadable(text))
    day, clock, fraction, offset, named = match.groups("")
    if clock[1:2] == ":":
        clock = f"0{clock}"
    try:
        moment = _from_iso(f"{day}T{clock or '00'}{offset.replace('UTC', 'Z')}")
    except ValueError as error:
        raise _not_real(text, error) from None
    part = int(fraction[:3].ljust(3, "0")) + (round_up and bool(fraction[3:].strip("0")))
    if offset and not named:
        return (moment - _UTC_EPOCH) // MILLISECOND + part
    wall = (moment.replace(tzinfo=None) - EPOCH) // MILLISECOND + part
    # Far outside the accepted years, where a zone's arithmetic would overflow.
    if not 1900 < moment.year < 9900:
        return wall
    own_zone = _zone(named)
    if offset:
        time = (moment - _UTC_EPOCH) // MILLISECOND + part
        if own_zone and offset[0] in "+-" and zone_named(own_zone).wall(time) != wall:
            raise ValueError(f"{own_zone} is not at {offset} then; correct the offset or drop it")
        return time
    if not (timezone := own_zone or timezone):
        raise ValueError(f"{text!r} has no offset; add one, such as Z or +01:00, or a timezone")
    return zone_named(parse_timezone(timezone)).instant(wall)


def _why_unreadable(text: str) -> str:
    if re.fullmatch(r"[\d.]+", text) and text.count(".") < 2:
        return f"{text!r} is digits in a string; {_EXPECTED}"
    if re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", text):
        return f"{text!r} could be day or month first; write it as YYYY-MM-DD"
    return f"cannot read {text!r}; {_EXPECTED}"


# Looking the parts up takes a third of the time of `isoformat`.
_MINUTES = [f"T{hour:02}:{minute:02}" for hour in range(24) for minute in range(60)]
_SECONDS = [f":{second:02}" for second in range(60)]
_MILLISECONDS = [f".{ms:03}Z" for ms in range(SECOND)]


@lru_cache(maxsize=4096)
def _format_day(day: int) -> str:
    return date_of(day).isoformat()


def format_time(ms: int) -> str:
    """Such as "2027-03-04T09:00:00.000Z"."""
    clock = ms % DAY
    return (
        f"{_format_day(ms // DAY)}{_MINUTES[clock // MINUTE]}"
        f"{_SECONDS[clock // SECOND % 60]}{_MILLISECONDS[clock % SECOND]}"
    )


# The lambda hides `timezone`, which pydantic would otherwise take for its own second argument.
Time = Annotated[
    int, BeforeValidator(lambda value: parse_time(value), json_schema_input_type=int | str)
]
#: The end of a span, which must not grow to take in the next millisecond.
EndTime = Annotated[
    int,
    BeforeValidator(lambda value: parse_end_time(value), json_schema_input_type=int | str),
]
