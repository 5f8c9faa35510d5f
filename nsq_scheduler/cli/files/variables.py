"""`${NAME}` in an action's URL, headers and env, which keeps secrets out of a file."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from ...errors import Invalid
from .entry import read_fields

_FIELDS = ("url", "headers", "env")
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")
_STAND_IN, _STAND_IN_URL = "secret", "https://unknown.invalid/"


def expand(action: Raw, needs_secrets: bool) -> Raw:
    """Raises Invalid for a variable that has no value, or that stands where none is read."""

    def change(field: str, text: str) -> str:
        if field not in _FIELDS:
            return _REFERENCE.sub(_as_text, text)
        if field == "url" and not needs_secrets and hides_the_address(text.encode()):
            return _STAND_IN_URL
        return _REFERENCE.sub(partial(_value, needs_secrets), text)

    return _rewrite(action, change)


def escape(action: Raw) -> Raw:
    """So that `expand` gives it back as it is."""
    return _rewrite(action, lambda _, text: text.replace("${", "$${"))


def hides_the_address(url: bytes | Raw) -> bool:
    """Whether a variable before the query is unset, so that there is no telling what is called."""
    names = _REFERENCE.findall(bytes(url).decode().partition("?")[0])
    return not all(map(os.environ.get, filter(None, names)))


def hide(message: str, action: Raw) -> str:
    """Put the action's references back in place of their values."""
    for name in filter(None, _REFERENCE.findall(bytes(action).decode())):
        if value := os.environ.get(name):
            message = re.sub(rf"(?i)(?<!\w){re.escape(value)}(?!\w)", f"${{{name}}}", message)
    return message


def _value(needs_secrets: bool, reference: re.Match[str]) -> str:
    if reference[0] == "$${":
        return "${"
    if not (name := reference[1]):
        raise ValueError("write a variable as ${NAME}, or $${ for the characters ${")
    value = os.environ.get(name)
    if needs_secrets and not value:  # CI gives a secret that it lacks as empty text.
        raise ValueError(f"the environment variable {name} is not set, or is empty")
    return value or _STAND_IN


def _as_text(reference: re.Match[str]) -> str:
    if reference[1]:
        raise ValueError(
            f"{reference[0]} is not read here, where anyone who may read timers would see it; "
            f"variables go in url, headers and env. To send it as text, write ${reference[0]}"
        )
    return "${"


def _rewrite(action: Raw, change: Callable[[str, str], str]) -> Raw:
    """`change` gets the name of a field, and a text in it."""

    def changed(field: str, value: object) -> object:
        if isinstance(value, dict):
            return {name: changed(field, each) for name, each in value.items()}
        return change(field, value) if isinstance(value, str) else value

    if b"${" in bytes(action):
        with suppress(msgspec.DecodeError):  # The daemon says what is wrong with it.
            fields: dict[str, Any] = read_fields(action)
            for name, text in fields.items():
                try:
                    if name in _FIELDS:
                        fields[name] = changed(name, msgspec.json.decode(text))
                    else:  # As JSON text, so that a payload keeps its digits.
                        fields[name] = Raw(change(name, bytes(text).decode()))
                except ValueError as error:
                    raise Invalid(f"action.{name}", str(error)) from None
            return Raw(msgspec.json.encode(fields))
    return action
