"""A timer as an item of a YAML list, which `yaml_reading` reads back as the same JSON."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml
from yaml.resolver import Resolver

from ...schedules import format_duration
from .yaml_reading import DURATIONS, NUMBER

_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_LIST = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()
_DURATION_PATHS = [path.split(".") for path in DURATIONS]
_resolve: Any = Resolver().resolve


class _Digits(str):
    """A number as it was written."""


def yaml_entry(text: bytes) -> bytes:
    fields = json.loads(text, parse_int=_Digits, parse_float=_Digits)
    for *parents, name in _DURATION_PATHS:
        part = fields
        for parent in parents:
            part = part.get(parent, {})
        if isinstance(part.get(name), _Digits):
            part[name] = format_duration(int(part[name]))
    # Events go straight to libyaml. PyYAML's own steps before that take ten times as long.
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events([fields])]
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=-1)).encode()


def _events(value: object) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield _MAPPING[0]
        for name, member in value.items():
            yield _scalar(name)
            yield from _events(member)
        yield _MAPPING[1]
    elif isinstance(value, list):
        yield _LIST[0]
        for item in value:
            yield from _events(item)
        yield _LIST[1]
    else:
        yield _scalar(value)


@lru_cache(maxsize=256, typed=True)  # Keys, and many values, are the same in every entry.
def _scalar(value: str | bool | None) -> yaml.ScalarEvent:
    if type(value) is not str:
        word = str(value) if isinstance(value, _Digits) else json.dumps(value)
        return yaml.ScalarEvent(None, None, (True, True), word)
    # Quotes for what we, or other YAML tools, would not read as text.
    is_text = _resolve(yaml.ScalarNode, value, (True, False)).endswith(":str")
    bare = is_text and value.isprintable() and not NUMBER.fullmatch(value)
    return yaml.ScalarEvent(None, None, (True, True), value, style=None if bare else '"')
