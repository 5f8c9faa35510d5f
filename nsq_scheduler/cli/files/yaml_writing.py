"""A timer as an item of a YAML list, which `yaml_reading` reads back as the same JSON."""

import json
from typing import Any

import yaml

from ...schedules import format_duration
from .yaml_reading import DURATIONS, NUMBER

_NUMBER_TAG = "tag:yaml.org,2002:float"


class _Digits(str):
    """A number as it was written."""


class _Dumper(yaml.SafeDumper):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Text that would be resolved as something else gets quotes."""
        if kind is yaml.ScalarNode and implicit[0] and NUMBER.fullmatch(value):
            return _NUMBER_TAG
        return super().resolve(kind, value, implicit)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    # Only double quotes keep every kind of line break.
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if text.isprintable() else '"'
    )


_Dumper.add_representer(str, _text)
_Dumper.add_representer(_Digits, lambda dumper, word: dumper.represent_scalar(_NUMBER_TAG, word))


def yaml_entry(text: bytes) -> bytes:
    fields = json.loads(text, parse_int=_Digits, parse_float=_Digits)
    for path in DURATIONS:
        *parents, name = path.split(".")
        part = fields
        for parent in parents:
            part = part.get(parent, {})
        if isinstance(part.get(name), _Digits):
            part[name] = format_duration(int(part[name]))
    style: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1 << 30}
    return str(yaml.dump([fields], Dumper=_Dumper, **style)).encode()
