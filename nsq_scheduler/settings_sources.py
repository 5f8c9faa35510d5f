"""Where settings come from. Flags override the environment, which overrides a file."""

import json
import os
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .errors import Misconfigured
from .settings import Settings
from .validation import explain


def load_settings(
    file: Path | None = None, flags: Mapping[str, Any] = {}, ignored: Collection[str] = ()
) -> Settings:
    """Raises Misconfigured, naming the setting at fault."""
    environment = {name: os.environ.get(name.upper()) for name in Settings.model_fields}
    return make_settings(_read_file(file) if file else {}, environment, flags, ignored=ignored)


def make_settings(*sources: Mapping[str, Any], ignored: Collection[str] = ()) -> Settings:
    """Each source overrides those before it."""
    values = {}
    for source in sources:
        for written, value in source.items():
            name = _name(written)
            # `NAME=` means unset, and stray space is no part of a value. A password is as given.
            if isinstance(value, str) and name != "sql_password":
                value = value.strip() or None
            if value is not None and name not in ignored:
                values[name] = value
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        fault = explain(error, Settings)
        name, dot, rest = fault.field.partition(".")
        raise Misconfigured(f"{name.upper()}{dot}{rest}: {fault.message}") from None


def _name(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def _read_file(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Misconfigured(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Misconfigured(f"{file}: this is not UTF-8; save the file as UTF-8") from None
    is_json = text.lstrip().startswith("{")  # No TOML does.
    try:
        values = json.loads(text, object_pairs_hook=_once_each) if is_json else tomllib.loads(text)
        return _once_each(list(values.items()))
    except (json.JSONDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        kind = "JSON" if is_json else 'TOML, whose lines read name = "value"'
        raise Misconfigured(f"{file}: not valid {kind}: {error}") from None
    except ValueError as error:
        raise Misconfigured(f"{file}: {error}") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen = set()
    for name in (_name(written) for written, _ in pairs):
        if name in seen:
            raise ValueError(f"{name.upper()} is given twice")
        seen.add(name)
    return dict(pairs)
