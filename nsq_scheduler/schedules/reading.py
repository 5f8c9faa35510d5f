"""Schedules from JSON text. Timers with the same text share one Schedule."""

from collections.abc import Callable
from functools import lru_cache

from pydantic import ValidationError

from ..errors import Invalid
from ..validation import explain
from .fields import ScheduleFields
from .schedule import Schedule

MAX_LENGTH = 64 * 1024

_validate_json: Callable[[str | bytes], ScheduleFields] = (
    ScheduleFields.__pydantic_validator__.validate_json
)


def read_schedule(text: str | bytes) -> Schedule:
    """Raises Invalid, with a field relative to the schedule."""
    if len(text) > MAX_LENGTH:
        raise Invalid("", f"a schedule can be at most {MAX_LENGTH // 1024} KiB of JSON")
    # The keys are the texts, so fewer of the long ones are kept.
    return _read_short(text) if len(text) <= 1024 else _read_long(text)


def _read(text: str | bytes) -> Schedule:
    try:
        return Schedule(**_validate_json(text).canonical())
    except ValidationError as error:
        raise explain(error, ScheduleFields) from None


_read_short = lru_cache(maxsize=4096)(_read)
_read_long = lru_cache(maxsize=64)(_read)
