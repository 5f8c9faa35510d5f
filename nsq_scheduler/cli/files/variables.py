"""`${NAME}` in an action's URL, headers and env, which keeps secrets out of a file."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from ...errors import Invalid
from .entry import read_fields

_FIELDS = ("url", "headers", "env")
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


def expand(action: Raw) -> Raw:
    """Raises Invalid for a variable that has no value."""
    return _rewrite(action, lambda text: _REFERENCE.sub(_value, text))


def escape(action: Raw) -> Raw:
    """So that `expand` gives it back as it is."""
    return _rewrite(action, lambda text: text.replace("${", "$${"))


def hide(message: str, action: Raw) -> str:
    """Put the action's references back in place of their values."""
    for name in filter(None, _REFERENCE.findall(bytes(action).decode())):
        if value := os.environ.get(name):
            message = re.sub(rf"(?i)(?<!\w){re.escape(value)}(?!\w)", f"${{{name}}}", message)
    return message


def _value(reference: re.Match[str]) -> str:
    if reference[0] == "$${":
        return "${"
    if not (name := reference[1]):
        raise ValueError("write a variable as ${NAME}, or $${ for the characters ${")
    if not (value := os.environ.get(name)):  # CI gives a secret that it lacks as empty text.
        raise ValueError(f"the environment variable {name} is not set, or is empty")
    return value


def _rewrite(action: Raw, change: Callable[[str], str]) -> Raw:
    def changed(value: object) -> object:
        if isinstance(value, dict):
            return {name: changed(each) for name, each in value.items()}
        return change(value) if isinstance(value, str) else value

    if b"${" in bytes(action):
        with suppress(msgspec.DecodeError):  # The daemon says what is wrong with it.
            fields: dict[str, Any] = read_fields(action)
            for name in fields.keys() & _FIELDS:
                value = msgspec.json.decode(fields[name])
                try:
                    fields[name] = Raw(msgspec.json.encode(changed(value)))
                except ValueError as error:
                    raise Invalid(f"action.{name}", str(error)) from None
            return Raw(msgspec.json.encode(fields))
    return action
