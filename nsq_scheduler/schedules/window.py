"""The hours of the day in which a schedule may fire."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from pydantic import AfterValidator, Field, StrictStr, model_validator

from ..validation import AnyCase, Input
from . import bits
from .days import ALL_TIMES
from .units import DAY, HOUR, MINUTE, SECOND
from .zones import Zone

_CLOCK = r"([0-9]{1,2})(?::([0-5][0-9])(?::00)?)?"
_HOURS = re.compile(rf"{_CLOCK}\s*(?:[-\u2010-\u2015]|to)\s*{_CLOCK}")
_EXPECTED = 'expected two 24-hour times such as "08:00-21:00"'


def _parse_hours(text: str) -> tuple[int, int]:
    if not (match := _HOURS.fullmatch(text.strip())):
        raise ValueError(f"cannot read {text[:40]!r}; {_EXPECTED}")
    hour, minute, end_hour, end_minute = map(int, match.groups("0"))
    opens, closes = hour * HOUR + minute * MINUTE, end_hour * HOUR + end_minute * MINUTE
    if max(opens, closes) > DAY:
        raise ValueError(f"{text[:40]!r} is past 24:00; {_EXPECTED}")
    if opens % DAY == closes % DAY:
        raise ValueError("opens and closes at the same time; for all day, leave the window out")
    return opens % DAY, closes or DAY


def format_hours(opens: int, closes: int) -> str:
    return "-".join(f"{ms // HOUR:02}:{ms % HOUR // MINUTE:02}" for ms in (opens, closes))


def _tidy_hours(text: str) -> str:
    return format_hours(*_parse_hours(text))


class Window(Input):
    """The hours of the day in which a schedule may fire."""

    hours: Annotated[StrictStr, AfterValidator(_tidy_hours)] = Field(
        description='Such as "08:00-21:00". It may wrap past midnight, and the end is exclusive.'
    )
    roll: Annotated[Literal["next", "skip"], AnyCase] = Field(
        default="next", description="A time outside moves to the next opening, or is dropped."
    )

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError('expected an object such as {"hours": "08:00-21:00"}')
        known = cls.model_fields
        return {k: v for k, v in given.items() if v not in (None, "") or k not in known}


class OpenHours(NamedTuple):
    """A `Window` that was valid, in milliseconds after midnight."""

    opens: int
    #: Less than `opens` if it wraps.
    closes: int
    skips: bool
    #: The seconds inside it, as in `days`.
    times: int

    def wait(self, wall: int) -> int:
        """How long until the clock next shows a time inside. 0 if `wall` is one."""
        return 0 if self.left(wall) else (self.opens - wall) % DAY

    def next_opening(self, time: int, zone: Zone) -> int:
        """`time` itself if it is inside."""
        wall = zone.wall(time)
        wait = self.wait(wall)
        # In a repeated hour, the sum keeps to its own pass.
        return time + wait if zone.wall(time + wait) == wall + wait else zone.instant(wall + wait)

    def left(self, wall: int) -> int:
        """How long until the clock shows that it closes. 0 if `wall` is outside."""
        return max((self.closes - self.opens) % DAY - (wall - self.opens) % DAY, 0)

    def time_left(self, time: int, zone: Zone) -> int:
        """As `left`, in elapsed time. A clock change can close it too."""
        left = self.left(zone.wall(time))
        change = next(zone.changes(time, time + left), None)
        if change is None or change.at == time + left:
            return left
        return change.at - time + self.time_left(change.at, zone)


@lru_cache(maxsize=256)
def read_open_hours(stored: str) -> OpenHours:
    fields = msgspec.json.decode(stored)
    opens, closes = _parse_hours(fields["hours"])
    low, high = sorted((opens // SECOND, closes // SECOND))
    times = bits.span(low, high) ^ (ALL_TIMES if closes < opens else 0)
    return OpenHours(opens, closes, fields.get("roll") == "skip", times)
