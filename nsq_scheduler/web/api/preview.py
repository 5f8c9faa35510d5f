"""The times that a schedule would give."""

import asyncio
import datetime
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import msgspec
from msgspec import Raw
from pydantic import Field, StrictInt, ValidationError

from ...errors import Invalid
from ...model.commands.parser import read_fields
from ...model.views import View
from ...schedules import EndTime, Schedule, read_schedule, show_preview
from ...validation import Input, explain
from ..calls import Call, NoQuery, Route
from .shapes import Output

#: Fifty years of holidays can take a third of a second to load, which no timer should wait for.
_previewer = ThreadPoolExecutor(max_workers=1)


class Preview(Input):
    schedule: Schedule
    after: Annotated[
        EndTime | None, Field(description="Instead of now. The times are later than this.")
    ] = None
    count: Annotated[StrictInt, Field(ge=1, le=50)] = 5


class ClosedDay(Output):
    date: datetime.date
    reason: str
    #: None if its times were skipped.
    moved_to: datetime.date | None


class Times(Output):
    description: str
    next: list[datetime.datetime]
    closed: list[ClosedDay]
    timezone: Annotated[str, Field(description="The schedule's, by its IANA name.")]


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
    after = call.engine.clock.now() if asked.after is None else asked.after
    if asked.after == after == asked.schedule.start_at:
        after += 1  # A timer that is started at its start_at fires then, which is not after.
    try:
        shown = await asyncio.wrap_future(
            _previewer.submit(show_preview, asked.schedule, after, asked.count)
        )
    except Invalid as error:
        raise error.under("schedule") from None
    return shown | {"timezone": asked.schedule.timezone}


ROUTES = (
    Route(
        "POST",
        "/api/preview",
        preview,
        "Preview a schedule",
        Times,
        Preview,
        NoQuery,
        access="read",
    ),
)
