"""The routes that only look."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from .. import schedules
from ..engine.loop import Turn
from ..errors import Invalid
from ..model.parser import read_fields
from ..model.run import RunState
from ..model.timer import Timer
from ..model.views import View, export_timer, show_run, show_timer
from ..schedules import format_time, read_schedule
from ..store.listing import Place
from ..validation import explain
from .calls import JSON_LINES, Call, Content, no_timer
from .inputs import Preview

T = TypeVar("T")


async def timer(call: Call) -> View | None:
    return show_timer(await _timer(call), call.engine.context.catalog)


async def timers(call: Call) -> View:
    query, catalog = call.query, call.engine.context.catalog
    after = _read_cursor(query.cursor, Place)
    page, after = await call.queries.timers(
        query.state, query.tag, query.prefix, after, query.limit
    )
    shown, turn = [], Turn()
    for each in page:
        shown.append(show_timer(each, catalog))
        if turn.is_over():
            await turn.pass_on()  # Descriptions take time, and a timer may be due.
    return {"timers": shown, "cursor": _cursor(after)}


async def history(call: Call) -> View:
    found = await call.queries.history(await _timer(call), call.query.limit)
    return {"runs": [show_run(run) for run in found]}


async def runs(call: Call) -> View:
    query = call.query
    state = RunState[query.state.upper()] if query.state else None
    found, more = await call.queries.runs(state, _read_cursor(query.cursor, int), query.limit)
    last = found[-1].id if found and more else None
    return {"runs": [show_run(run) for run in found], "cursor": _cursor(last)}


async def nodes(call: Call) -> View:
    found, now = await call.queries.nodes(), call.engine.context.clock.now()
    shown = [
        {
            "name": node.name,
            "state": "live" if node.is_live(now) else "stopped" if node.stopped else "lost",
            "version": node.version,
            "roles": node.roles,
            "offers": {k: None if v is None else sorted(v) for k, v in node.offers.items()},
            "started_at": format_time(node.started_at),
            "seen_at": format_time(node.seen_at),
            "clock_skew_ms": node.clock_skew,
            "intake_lag_ms": node.seen_at - (node.caught_up_to or node.seen_at),
        }
        for node in found
    ]
    return {"nodes": shown}


async def export(call: Call) -> Content:
    # Their timers would be refused, and the new store's own watch makes them again.
    internal = call.engine.context.catalog.types.keys() - call.actions.keys()

    async def lines() -> AsyncGenerator[bytes, None]:
        async for some in call.queries.live_timers():
            starts = map(export_timer, some)
            yield b"".join(_line(s) for s in starts if s["action"]["type"] not in internal)

    return Content(JSON_LINES, lines())


async def preview(call: Call) -> View:
    values: dict[str, Any] = {}
    for name, raw in read_fields(call.body.removeprefix(BOM_UTF8)).items():
        try:
            if raw != Raw(b"null"):
                read = read_schedule if name == "schedule" else msgspec.json.decode
                values[name] = read(bytes(raw))
        except Invalid as error:
            raise error.under(name) from None
        except (ValueError, RecursionError) as error:
            raise Invalid(name, str(error)) from None
    try:
        asked = Preview.model_validate(values)
    except ValidationError as error:
        raise explain(error, Preview) from None
    after = call.engine.context.clock.now() if asked.after is None else asked.after
    try:
        description, times = schedules.preview(asked.schedule, after, asked.count)
    except Invalid as error:
        raise error.under("schedule") from None
    return {"description": description, "next": [format_time(time) for time in times]}


async def _timer(call: Call) -> Timer:
    found = await call.queries.timer(call.id)
    if found.state is None:
        raise no_timer(call.id)
    return found


def _line(start: View) -> bytes:
    # A payload is kept as it came, perhaps over several lines. Inside a JSON string a line break
    # is always escaped, so any that is left is only white space.
    return msgspec.json.encode(start).translate(None, b"\r\n") + b"\n"


def _cursor(place: object) -> str | None:
    if place is None:
        return None
    return urlsafe_b64encode(msgspec.msgpack.encode(place)).decode().rstrip("=")


def _read_cursor(cursor: str, kind: type[T]) -> T | None:
    try:
        packed = urlsafe_b64decode(cursor + "==")
        return msgspec.msgpack.decode(packed, type=kind) if cursor else None
    except ValueError:
        raise Invalid("cursor", "is not the cursor of a page of this list") from None
