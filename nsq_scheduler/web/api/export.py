"""Every live timer as the command that would start it."""

from collections.abc import AsyncGenerator
from typing import Annotated

import msgspec
from pydantic import Field

from ...model.commands.fields import MAX_NAME
from ...model.views import View, export_timer
from ...validation import Input
from ..calls import JSON_LINES, Call, Content, Route


class ExportQuery(Input):
    tag: Annotated[str, Field(max_length=MAX_NAME)] = ""


async def export(call: Call) -> Content:
    # Their timers would be refused, and the new store's own watch makes them again.
    internal = call.engine.catalog.types.keys() - call.actions.keys()

    async def lines() -> AsyncGenerator[bytes, None]:
        async for some in call.queries.live_timers(call.query.tag):
            starts = map(export_timer, some)
            yield b"".join(_line(s) for s in starts if s["action"]["type"] not in internal)

    return Content(JSON_LINES, lines())


def _line(start: View) -> bytes:
    # A payload is kept as it came, perhaps over several lines. Inside a JSON string a line break
    # is always escaped, so any that is left is only white space.
    return msgspec.json.encode(start).translate(None, b"\r\n") + b"\n"


ROUTES = (
    Route(
        "GET",
        "/api/export",
        export,
        "Export live timers",
        JSON_LINES,
        query=ExportQuery,
        access="admin",
    ),
)
