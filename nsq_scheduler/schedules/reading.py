"""Schedules from JSON text. Timers with the same text share one Schedule."""

from collections.abc import Callable
from functools import lru_cache

import msgspec
from pydantic import ValidationError

from ..errors import Invalid
from ..validation import explain
from .durations import parse_duration
from .fields import ScheduleFields
from .schedule import Schedule
from .times import parse_time

MAX_LENGTH = 64 * 1024

_validate_json: Callable[[str | bytes], ScheduleFields] = (
    ScheduleFields.__pydantic_validator__.validate_json
)


class _OneShot(msgspec.Struct, forbid_unknown_fields=True):
    after: int | str | None = None
    at: int | str | None = None


_read_one_shot = msgspec.json.Decoder(_OneShot).decode


def read_schedule(text: str | bytes) -> Schedule:
    """Raises Invalid, with a field relative to the schedule."""
    if len(text) > MAX_LENGTH:
        raise Invalid("", f"a schedule can be at most {MAX_LENGTH // 1024} KiB of JSON")
    # The keys are the texts, so fewer of the long ones are kept.
    return _read_short(text) if len(text) <= 1024 else _read_long(text)


def _read(text: str | bytes) -> Schedule:
    # Most schedules are one field, and no two alike. The model says what is wrong with a bad one.
    try:
        plain = _read_one_shot(text)
        if plain.after is None:
            return Schedule(at=parse_time(plain.at))
        if plain.at is None:
            return Schedule(after=parse_duration(plain.after))
    except ValueError:
        pass
    try:
        return Schedule.of(_validate_json(text))
    except ValidationError as error:
        raise explain(error, ScheduleFields) from None


_read_short = lru_cache(maxsize=4096)(_read)
_read_long = lru_cache(maxsize=64)(_read)
