"""Durations as people write them: 90000, "90s", "1h30m", "2 days", "PT90S"."""

import re
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from math import ceil
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, ValidationInfo

from .units import DAY, HOUR, LAST_TIME, MILLISECOND, MINUTE, SECOND, WEEK

_UNITS = {
    name: size
    for size, names in {
        1: "ms msec msecs millis millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w wk wks week weeks",
    }.items()
    for name in names.split()
}
_WRITTEN = (
    (DAY, "d", "day"),
    (HOUR, "h", "hour"),
    (MINUTE, "m", "minute"),
    (SECOND, "s", "second"),
    (1, "ms", "millisecond"),
)
_NUMBER = r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = re.compile(rf"{_NUMBER}\s*([a-z]+)[\s,]*(?:and\s+)?")
_ISO = re.compile(
    rf"p(?=.)(?:{_NUMBER}w)?(?:{_NUMBER}d)?(?:t(?=.)(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?)?"
)
_MONTHS_OR_YEARS = re.compile(
    r"([0-9]+)\s*(mos?|mons?|months?|y|yrs?|years?)(?![a-z])|^p[^t]*?([0-9]+)m"
)
_MAX_LENGTH = 100
_NS_PER_SECOND = 10**9
#: Over three years as milliseconds, and 100 seconds as nanoseconds.
_SURELY_NS = 10**11
#: A caller that takes no bare number removes this from the message.
MS_AS_A_NUMBER = "milliseconds as a number, or "
_EXPECTED = f'expected {MS_AS_A_NUMBER}text such as "90s", "1h30m" or "2 days"'


def parse_duration(value: object) -> int:
    """Milliseconds, rounded up so that nothing fires early. Raises ValueError with the cause."""
    length: float
    if isinstance(value, bool):
        raise ValueError(f"a boolean is not a duration; {_EXPECTED}")
    if isinstance(value, int | float):
        if _looks_like_ns(value):
            raise ValueError(_why_not_ns(int(value)))
        length = value
    elif isinstance(value, str) and len(value) <= _MAX_LENGTH:
        length = _read(value.strip())
    elif isinstance(value, timedelta):
        length = -(-value // MILLISECOND)
    else:
        raise ValueError(_EXPECTED)
    if length < 0:
        raise ValueError("a duration cannot be negative")
    if not length <= LAST_TIME:  # NaN too
        raise ValueError("this duration reaches past the year 9000")
    return ceil(length)


def _looks_like_ns(number: float) -> bool:
    """Go writes a time.Duration as nanoseconds, and most are whole seconds."""
    if number >= _SURELY_NS:
        return number < 2**63
    return number > 0 and number % _NS_PER_SECOND == 0 and number % DAY != 0


def _why_not_ns(number: int) -> str:
    meant = format_duration(-(-number // 10**6))
    return f'{number} looks like nanoseconds, but a number is milliseconds; write "{meant}"'


@lru_cache(maxsize=1024)
def _read(written: str) -> int:
    text = written.lower()
    if text.startswith("-"):
        return -_read(written.lstrip("-"))
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f'{written!r} has no unit; add one ("{text}s"), or send a number of ms')
    if found := _MONTHS_OR_YEARS.search(text):
        count, unit = found[1] or found[3], found[2] or "m"
        rule = f"FREQ={'YEARLY' if unit[0] == 'y' else 'MONTHLY'};INTERVAL={count}"
        raise ValueError(
            "months and years vary in length; give days, or to repeat, give the first time as "
            f'start_at and "rrule": "{rule.removesuffix(";INTERVAL=1")}"'
        )
    if iso := _ISO.fullmatch(text.replace(",", ".")):
        parts = list(zip(iso.groups("0"), "wdhms", strict=True))
    elif text and not _PART.sub("", text):
        parts = _PART.findall(text)
    else:
        raise ValueError(f"cannot read {written!r}; {_EXPECTED}")
    for _, unit in parts:
        if unit not in _UNITS:
            raise ValueError(f"unknown unit {unit!r}; the units are ms, s, m, h, d and w")
    if re.fullmatch(rf"{_NUMBER}\s*M", written):
        raise ValueError(f"{written!r} could mean months or minutes; write minutes as {text!r}")
    return ceil(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))


def format_duration(ms: int) -> str:
    """Such as "1h30m", which parses back."""
    return "".join(f"{count}{short}" for count, short, _ in _split(ms)) or "0s"


def parse_offset(value: object) -> int:
    """A duration with a sign, such as "-3d"."""
    if isinstance(value, timedelta):
        return value // MILLISECOND
    if value == 0:
        return 0
    if not isinstance(value, str):
        raise ValueError('expected a duration with its unit, such as "-3d" or "2h"')
    text = value.strip()
    return -parse_duration(text[1:]) if text[:1] == "-" else parse_duration(text.removeprefix("+"))


def format_offset(ms: int) -> str:
    return "-" * (ms < 0) + format_duration(abs(ms))


def spell_duration(ms: int) -> str:
    """Such as "1 hour 30 minutes"."""
    words = (f"{count} {name}{'s' * (count > 1)}" for count, _, name in _split(ms))
    return " ".join(words) or "0 seconds"


def _split(ms: int) -> list[tuple[int, str, str]]:
    parts = []
    for size, short, name in _WRITTEN:
        count, ms = divmod(ms, size)
        if count:
            parts.append((count, short, name))
    return parts


def _validate(value: object, info: ValidationInfo) -> int:
    # A number that we stored is milliseconds, whatever it looks like.
    stored = type(value) is int and info.context and info.context.get("stored")
    return parse_duration(f"{value}ms" if stored else value)


def _serialize(ms: int) -> int | str:
    """A form that reads back."""
    return format_duration(ms) if _looks_like_ns(ms) else ms


Duration = Annotated[
    int, BeforeValidator(_validate, json_schema_input_type=int | str), PlainSerializer(_serialize)
]
