"""Instants as people write them: epoch milliseconds or ISO 8601."""

import re
from datetime import UTC, date, datetime
from math import ceil
from typing import Annotated

from pydantic import BeforeValidator

from .units import EPOCH, LAST_TIME, MILLISECOND
from .zones import parse_timezone, zone_named

#: 1973 in milliseconds and 5138 in seconds: a smaller number is surely seconds.
SMALLEST_NUMBER = 10**11

# fromisoformat alone is too lenient: it reads "2027-03-04+01:00" as one in the morning.
_ISO = re.compile(
    r"(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d))"
    r"(?:(?:T| +)(\d\d?:\d\d(?::\d\d)?|(?:\d\d){1,3})(?:(?:(?<=:\d\d:\d\d)|(?<=\d{6}))[.,](\d+))?"
    r" ?(Z|UTC|[+-]\d\d(?::?[0-5]\d)?)?)?",
    re.ASCII,
)
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
_MAX_LENGTH = 100
_EXPECTED = 'expected epoch milliseconds as a number, or ISO 8601 such as "2027-03-04T09:00:00Z"'


def parse_time(value: object, timezone: str | None = None) -> int:
    """Epoch milliseconds, rounded up so that nothing fires early. Raises ValueError with the cause.

    A time without an offset is read in `timezone`, and refused if there is none.
    """
    time: float
    if isinstance(value, str) and len(value) <= _MAX_LENGTH:
        time = _read(value.strip(), timezone)
    elif isinstance(value, bool):
        raise ValueError(f"a boolean is not a time; {_EXPECTED}")
    elif isinstance(value, int | float):
        if 0 <= value < SMALLEST_NUMBER:
            raise ValueError(f"{value} is too small for epoch milliseconds; is it in seconds?")
        time = value
    elif isinstance(value, date):
        time = _read(value.isoformat(), timezone)
    else:
        raise ValueError(_EXPECTED)
    if time < 0:
        raise ValueError("times before 1970 are not accepted")
    if not time <= LAST_TIME:  # NaN too
        raise ValueError("times after the year 9000 are not accepted; a number is milliseconds")
    return ceil(time)


def _read(text: str, timezone: str | None) -> int:
    match = _ISO.fullmatch(text.upper())
    if not match or text.isdigit():
        raise ValueError(_why_unreadable(text))
    day, clock, fraction, offset = match.groups("")
    if clock[1:2] == ":":
        clock = f"0{clock}"
    try:
        moment = datetime.fromisoformat(f"{day}T{clock or '00'}{offset.replace('UTC', 'Z')}")
    except ValueError as error:
        raise ValueError(f"{text!r} is not a real time: {error}") from None
    part = int(fraction[:3].ljust(3, "0")) + bool(fraction[3:].strip("0"))
    if offset:
        return (moment - _UTC_EPOCH) // MILLISECOND + part
    if timezone is None:
        raise ValueError(f"{text!r} has no offset; add one, such as Z or +01:00, or a timezone")
    wall = (moment - EPOCH) // MILLISECOND + part
    # Far outside the accepted years, where the zone's arithmetic would overflow.
    if not 1900 < moment.year < 9900:
        return wall
    return zone_named(parse_timezone(timezone)).instant(wall)


def _why_unreadable(text: str) -> str:
    if re.fullmatch(r"[\d.]+", text) and text.count(".") < 2:
        return f"{text!r} is digits in a string; {_EXPECTED}"
    if re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", text):
        return f"{text!r} could be day or month first; write it as YYYY-MM-DD"
    return f"cannot read {text!r}; {_EXPECTED}"


def format_time(ms: int) -> str:
    """Such as "2027-03-04T09:00:00.000Z"."""
    return (EPOCH + ms * MILLISECOND).isoformat("T", "milliseconds") + "Z"


# The lambda hides `timezone`, which pydantic would otherwise take for its own second argument.
Time = Annotated[
    int, BeforeValidator(lambda value: parse_time(value), json_schema_input_type=int | str)
]
