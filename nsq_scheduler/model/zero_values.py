"""Go and other languages with fixed structs send "", 0 or year 1 for a field that is left out."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from ..schedules import is_zero_time
from ..validation import model_in


def is_zero(value: object) -> bool:
    """An object is zero if all that it holds is."""
    if isinstance(value, dict):
        return all(map(is_zero, value.values()))
    return not value or value == "0s" or is_zero_time(value)


def without_zeros(
    fields: dict[str, Any], model: type[BaseModel], also_known: Collection[str] = ()
) -> dict[str, Any]:
    """A field that is not known stays, to be refused: it may be a slip of the pen."""
    kept = {}
    for name, value in fields.items():
        declared = model.model_fields.get(name)
        inner = model_in(declared.annotation) if declared else None
        if inner and isinstance(value, dict):
            if value := without_zeros(value, inner):
                kept[name] = value
        elif declared and value and isinstance(value, dict):
            kept[name] = value  # Such as headers, where an empty value is meant.
        elif not ((declared or name in also_known) and is_zero(value)):
            kept[name] = value
    return kept
