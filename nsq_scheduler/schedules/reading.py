"""Schedules from JSON text. Timers with the same text share one Schedule."""

from functools import lru_cache

from pydantic import ValidationError

from ..validation import explain
from .schedule import Schedule


def read_schedule(text: str | bytes) -> Schedule:
    """Raises Invalid, with a field relative to the schedule."""
    # The keys are the texts, so the longer they are the fewer are kept.
    if len(text) <= 1024:
        return _read_short(text)
    return _read_long(text) if len(text) <= 32 * 1024 else _read(text)


def _read(text: str | bytes) -> Schedule:
    try:
        return Schedule.model_validate_json(text)
    except ValidationError as error:
        raise explain(error, Schedule) from None


_read_short = lru_cache(maxsize=4096)(_read)
_read_long = lru_cache(maxsize=64)(_read)
