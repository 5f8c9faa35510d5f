"""Python values as the JSON that commands are made of."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec

Duration = str | timedelta
Time = str | datetime


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


encode = msgspec.json.Encoder(enc_hook=_as_dict, decimal_format="number").encode


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def duration(value: Duration) -> str:
    if isinstance(value, timedelta):
        return f"{-(-value // timedelta(milliseconds=1))}ms"
    if not isinstance(value, str):  # Python counts in seconds and the scheduler in milliseconds.
        raise TypeError(f'{value!r} has no unit; give a timedelta, or text such as "90s"')
    return value


def moment(value: Time) -> str:
    if not isinstance(value, str | datetime):
        raise TypeError(f"{value!r} is not a time; give a datetime or ISO 8601 text")
    return value if isinstance(value, str) else value.isoformat()


def moments(**times: Time | None) -> dict[str, str]:
    return {name: moment(time) for name, time in given(**times).items()}


def several(values: Iterable[Any] | str | None) -> list[Any] | None:
    """A lone string is one value, not its letters."""
    return None if values is None else [values] if isinstance(values, str) else list(values)


def array(texts: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(texts)


def groups(texts: Iterable[bytes], max_bytes: int, max_count: int = 1000) -> Iterator[list[bytes]]:
    """Lists of commands that fit an array of `max_bytes`. One that is larger goes alone."""
    group: list[bytes] = []
    size = 1
    for text in texts:
        if group and (size + len(text) + 1 > max_bytes or len(group) == max_count):
            yield group
            group, size = [], 1
        group.append(text)
        size += len(text) + 1
    if group:
        yield group
