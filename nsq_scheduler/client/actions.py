"""The built-in actions as the mappings that commands take. A plug-in's is a plain dict."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, Unpack

from .encoding import Duration, duration, given, several

Action = dict[str, Any]


class Retry(TypedDict, total=False):
    attempts: int
    delay: Duration
    factor: float
    max_delay: Duration


class Node(TypedDict, total=False):
    role: str
    all: bool


class Limit(TypedDict, total=False):
    rate: str
    concurrency: int
    key: str


class RunOptions(TypedDict, total=False):
    timeout: Duration
    retry: Retry
    overlap: Literal["skip", "queue", "allow", "replace"]
    node: Node
    limit: Limit


def publish(
    topic: str,
    message: Any = None,
    *,
    text: str | None = None,
    data: bytes | None = None,
    meta_path: str | None = None,
) -> Action:
    """Publish one of `message` (as JSON), `text` and `data`."""
    base64 = None if data is None else b64encode(data).decode()
    return given(
        type="publish",
        topic=topic,
        message=_json(message),
        text=text,
        base64=base64,
        meta_path=meta_path,
    )


def http(
    url: str,
    message: Any = None,
    *,
    text: str | None = None,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    meta_path: str | None = None,
    **options: Unpack[RunOptions],
) -> Action:
    request = given(
        method=method, headers=headers, message=_json(message), text=text, meta_path=meta_path
    )
    return {"type": "http", "url": url} | request | _run_options(options)


def script(
    name: str,
    args: Iterable[str] | None = None,
    message: Any = None,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    **options: Unpack[RunOptions],
) -> Action:
    fields = given(args=several(args), message=_json(message), env=env, cwd=cwd)
    return {"type": "script", "name": name} | fields | _run_options(options)


def call(name: str, message: Any = None, **options: Unpack[RunOptions]) -> Action:
    return given(type="call", name=name, message=_json(message)) | _run_options(options)


def _json(message: Any) -> Any:
    if isinstance(message, bytes | bytearray | memoryview):  # msgspec would send it as base64.
        raise TypeError("a message is sent as JSON; give bytes as data=, or JSON text as Raw(...)")
    return message


def _run_options(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(options)
    if "retry" in fields:
        fields["retry"] = _run_options(fields["retry"])
    for name in fields.keys() & {"timeout", "delay", "max_delay"}:
        fields[name] = duration(fields[name])
    return fields
