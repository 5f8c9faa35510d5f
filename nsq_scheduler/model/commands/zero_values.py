"""Drops the zero values that a fixed struct puts in a command's own fields."""

from typing import Any

from ...schedules import is_zero_time
from ...validation import field_names
from ..zero_values import is_zero, without_zeros
from .fields import COMMANDS, Command, Modify, Start

_COMMAND_FIELDS = {name for model in COMMANDS.values() for name in field_names(model)}
#: Their zeros are not empty.
_TIMES_AND_OBJECTS = {"sent_at", "from", "to", "restore"}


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
