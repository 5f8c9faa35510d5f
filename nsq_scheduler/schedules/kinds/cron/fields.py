"""One field of a cron expression: checked here, for the sake of clear errors, and expanded by
croniter."""

import re
from functools import lru_cache
from typing import NamedTuple

from croniter import croniter


class Field(NamedTuple):
    name: str
    #: Where croniter expects it. It takes seconds last.
    position: int
    low: int
    high: int
    names: tuple[str, ...] = ()

    def fault(self, message: str) -> ValueError:
        return ValueError(f"{self.name} field: {message}")


_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

SECONDS = Field("second", 5, 0, 59)
MINUTES = Field("minute", 0, 0, 59)
HOURS = Field("hour", 1, 0, 23)
DAYS = Field("day-of-month", 2, 1, 31)
MONTHS = Field("month", 3, 1, 12, _MONTHS)
WEEKDAYS = Field("day-of-week", 4, 0, 7, _WEEKDAYS)

_TERM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.ASCII)


@lru_cache(maxsize=1024)
def expand(field: Field, terms: tuple[str, ...]) -> tuple[int, ...]:
    """The values that plain terms such as `5`, `MON-FRI` and `*/15` stand for, in order."""
    if not terms:
        return ()
    fields = ["*"] * 6
    fields[field.position] = ",".join({_for_croniter(field, term) for term in terms})
    values = croniter.expand(" ".join(fields))[0][field.position]
    if "*" in values:
        return tuple(range(field.low, 7 if field is WEEKDAYS else field.high + 1))
    return tuple(sorted(map(int, values)))


def number(field: Field, word: str) -> int:
    if word in field.names:
        return field.low + field.names.index(word)
    if word in ("H", "R"):
        raise field.fault(f"{word} (a hashed or random value) is not supported; use jitter")
    if word.isascii() and word.isdigit() and field.low <= int(word) <= field.high:
        return int(word)
    names = f" or {field.names[0]} to {field.names[-1]}" if field.names else ""
    raise field.fault(f"expected {field.low} to {field.high}{names}, not {word[:20]!r}")


def _for_croniter(field: Field, term: str) -> str:
    match = _TERM.fullmatch(term)
    if not match:
        if "?" in term:
            raise field.fault("? can only stand alone, for the day of the month or of the week")
        if term.startswith(("H(", "R(")):
            number(field, term[0])
        raise field.fault(f"cannot read {term[:20]!r}; expected a form like 5, 1-5, */15 or 1,3")
    start, end, stride = match.groups()
    step = int(stride or 1)
    width = 7 if field is WEEKDAYS else field.high - field.low + 1
    if not 1 <= step <= width:
        raise field.fault(f"a step must be 1 to {width}; for a plain interval use every")
    first = number(field, start) if start else field.low
    last = number(field, end) if end else field.high if stride or not start else first
    # croniter takes a range with equal ends for the whole field.
    if first == last or (field is WEEKDAYS and (first, last) == (7, 0)):
        return str(first)
    return f"{first}-{last}/{step}"
