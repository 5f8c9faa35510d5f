"""The routes that change timers. Each becomes a command and goes the way of those on the bus."""

from codecs import BOM_UTF8
from types import GenericAlias
from typing import Any

import msgspec
from msgspec import Raw

from ..engine.change import make_change
from ..engine.results import retry_by_hand
from ..errors import Invalid
from ..model.parser import MAX_ARRAY, MAX_COMMAND, read_fields
from ..model.views import View, show_run
from .calls import Call, Refused, no_timer

#: What a timer shows and a start does not take.
_PROGRESS = frozenset({"state", "description", "next_at", "runs", "missed", "last_fired_at"})
#: A tuple, because msgspec stops at its first item too many, and checks a list only at its end.
_read_full_array = msgspec.json.Decoder(GenericAlias(tuple, (Raw,) * MAX_ARRAY)).decode


async def command(kind: str, call: Call) -> View:
    """Apply the body as a command of this kind, and answer with the timer."""
    body = call.body.removeprefix(BOM_UTF8)
    fields: dict[str, Any] = read_fields(body) if body.strip() else {}
    if kind == "start" and fields.keys() >= _PROGRESS:
        fields = _as_start(fields)
    _set(fields, "type", kind)
    if call.id:
        _set(fields, "id", call.id)
    [request] = await call.engine.intake.apply_now(msgspec.json.encode(fields))
    if request.error:
        raise request.error
    call.headers["Command-Status"] = request.status
    if request.timer is None:
        raise no_timer(request.id)
    if request.status == "not_found":
        raise Refused(404, "id", f"the timer is {request.timer['state']}; only a start revives it")
    return request.timer


async def commands(call: Call) -> View | list[View]:
    query, body = call.query, call.body.removeprefix(BOM_UTF8)
    _check_length(body)
    requests = await call.engine.intake.apply_now(call.body, query.timers, query.dry_run)
    replies = [request.reply() for request in requests]
    if not query.timers:
        for reply in replies:
            del reply["timer"]
    if len(requests) != 1 or requests[0].text != body:  # It was split, so it is an array.
        return replies
    error = requests[0].error
    if error and not error.field and requests[0].command.type is None:
        raise error  # The body as a whole is unreadable, so there is no command to reply to.
    return replies[0]


async def retry(call: Call) -> View:
    run = None
    if call.id.isascii() and call.id.isdigit() and len(call.id) < 19:
        context = call.engine.context
        run = await make_change(context, lambda change: retry_by_hand(change, int(call.id)))
    if run is None:
        raise Refused(404, "id", "there is no such run")
    return show_run(run)


def _check_length(body: bytes) -> None:
    """Refuse a long array before it is split, which takes some 70 bytes for each item."""
    if len(body) > MAX_COMMAND and body.lstrip()[:1] == b"[":
        try:
            # Without its closing bracket it cannot be too short, only too long or cut off.
            _read_full_array(body.rstrip()[:-1])
        except msgspec.ValidationError:
            raise Invalid("", f"an array may hold {MAX_ARRAY:,} commands at most") from None
        except (msgspec.DecodeError, RecursionError):
            pass


def _as_start(shown: dict[str, Raw]) -> dict[str, Any]:
    """A timer as GET shows it, so that one can be read, edited and put back."""
    fields: dict[str, Any] = {k: v for k, v in shown.items() if k not in _PROGRESS | {"error"}}
    if shown["state"] == Raw(b'"paused"'):
        fields.setdefault("paused", True)
    return fields


def _set(fields: dict[str, Any], name: str, value: str) -> None:
    """The route decides this field. The body may repeat it, but not contradict it."""
    if name in fields:
        try:
            given = msgspec.json.decode(fields[name], type=str | int | None)
        except msgspec.DecodeError:
            raise Invalid(name, "should be a string") from None
        if given is not None and value != (str(given).lower() if name == "type" else str(given)):
            raise Invalid(name, f"the route makes this {value[:200]!r}; leave it out of the body")
    fields[name] = value
