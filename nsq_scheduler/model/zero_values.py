"""Go and other languages with fixed structs send "", 0 or year 1 for a field that is left out."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from ..schedules import is_zero_time
from ..validation import field_names, model_in
from .commands import COMMANDS, Command, Modify, Start

_COMMAND_FIELDS = {name for model in COMMANDS.values() for name in field_names(model)}
#: Their zeros are not empty.
_TIMES_AND_OBJECTS = {"sent_at", "from", "to", "restore"}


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


def command_without_zeros(values: dict[str, Any], model: type[Command]) -> dict[str, Any]:
    """One struct may serve for all commands, so the fields of the others are dropped too."""
    if all(values.values()) and _TIMES_AND_OBJECTS.isdisjoint(values):
        return values
    meant = {name: values[name] for name in ("id", "tag") if type(values.get(name)) is int}
    if model is Modify:
        # These clear a part. False is meant only where nothing else shows a fixed struct.
        clearing: dict[str, object] = {"notify": None, "note": None, "tags": [], "paused": False}
        if any(value == "" or is_zero_time(value) for value in values.values()):
            del clearing["paused"]
        meant |= {name: value for name, value in clearing.items() if values.get(name, ...) == value}
    elif model is Start and values.get("paused") is False:
        meant["paused"] = False  # An `update` resumes on it.
    return without_zeros(values, model, _COMMAND_FIELDS) | meant


def is_empty_schedule(given: object, kind: str) -> bool:
    """For any command but a start."""
    if not isinstance(given, dict) or not is_zero(given):
        return False
    # On its own, a zero `after` means right away.
    return kind != "modify" or [name for name in given if given[name] is not None] != ["after"]
