"""What a command by tag would act on."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from ...model.shapes import State
from ...model.timers.history import Commanded
from ...model.views import View
from ...queries.timers import TimerFilter
from ...schedules import format_time
from ...store.timers.search import Place
from ...validation import Input
from ..calls import Call, Route
from .shapes import Cursor, NextPage, Output, read_cursor, write_cursor

COUNT_FOR_SECONDS = 5


class PausesQuery(Input):
    cursor: Cursor = ""


class Tagged(Output):
    timers: dict[State, int]
    complete: Annotated[bool, Field(description="If false, counting stopped and there are more.")]
    erasing: Annotated[bool, Field(description="True until an erase by this tag is done.")]
    as_of: Annotated[
        datetime, Field(description="As a command's `sent_at`, it spares what has changed since.")
    ]


class Pause(Output):
    """All but `id` are null if the timer's history no longer has the pause."""

    id: str
    at: datetime | None
    by: str | None
    reason: str | None
    tag: Annotated[str | None, Field(description="If it was a pause by another tag.")]


class PausePage(Output):
    pauses: list[Pause]
    cursor: NextPage


async def tagged(call: Call) -> View:
    as_of = format_time(call.engine.clock.now())
    erasing = await call.engine.store.transact(lambda s: s.erasure.is_under_way(call.id))
    counts, complete = await call.queries.count(TimerFilter(tag=call.id), COUNT_FOR_SECONDS)
    return {"timers": counts, "complete": complete, "erasing": erasing, "as_of": as_of}


async def pauses(call: Call) -> View:
    after = read_cursor(call.query.cursor, Place)
    found, after = await call.queries.other_pauses(call.id, after, call.engine.clock.now())
    return {"pauses": [_show_pause(*each) for each in found.items()], "cursor": write_cursor(after)}


def _show_pause(timer_id: str, pause: Commanded | None) -> View:
    return {
        "id": timer_id,
        "at": pause and format_time(pause.at),
        "by": pause and (pause.author.by or pause.author.token or None),
        "reason": pause and (pause.author.reason or None),
        "tag": pause and (pause.tag or None),
    }


ROUTES = (
    Route("GET", "/api/tags/{id}", tagged, "Count the timers with a tag", Tagged),
    Route(
        "GET",
        "/api/tags/{id}/pauses",
        pauses,
        "List the pauses that its timers got in other ways",
        PausePage,
        query=PausesQuery,
    ),
)
