"""Timers, one at a time or listed. A write becomes a command, like those on the bus."""

from codecs import BOM_UTF8
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Self

import msgspec
from msgspec import Raw
from pydantic import Field, model_validator

from ...engine.loop import TimeSlice
from ...errors import Invalid
from ...model.commands.fields import MAX_NAME, NO_VERSION
from ...model.commands.parser import read_fields
from ...model.shapes import State, TimerShape
from ...model.views import ShownTimer, View, show_timer
from ...queries.timers import TimerFilter
from ...schedules import Schedule
from ...schedules.units import LAST_TIME
from ...store.timers.search import Place
from ...validation import AnyCase, Input
from ..calls import Call, NoQuery, Refused, Route, no_timer
from .shapes import (
    COUNT_LIST_FOR_SECONDS,
    Counted,
    CountToo,
    Cursor,
    Limit,
    NextPage,
    Output,
    Since,
    Until,
    read_cursor,
    write_cursor,
)

#: What a timer shows and a start does not take.
_PROGRESS = frozenset(
    {"state", "description", "next_at", "runs", "missed", "last_fired_at", "dropped"}
)
_FACTS = frozenset(
    {"error", "created_at", "updated_at", "version", "released", "again_same_day", "owner"}
)


class TimersQuery(Input):
    state: Annotated[State | None, AnyCase] = None
    tag: Annotated[str, Field(max_length=MAX_NAME)] = ""
    prefix: Annotated[str, Field(max_length=MAX_NAME, description="How the id begins.")] = ""
    due_since: Annotated[Since | None, Field(description="With a fire at or after this.")] = None
    due_until: Annotated[Until | None, Field(description="With one at or before this.")] = None
    limit: Limit = 100
    cursor: Cursor = ""
    count: CountToo = False

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        since, until = self.wanted.due or (0, 0)
        if until < since:
            raise Invalid("due_until", "is before due_since")
        if self.wanted.due and self.state not in (None, "scheduled"):
            raise Invalid("state", "only scheduled timers are due; leave it out")
        return self

    @property
    def wanted(self) -> TimerFilter:
        wanted = TimerFilter(tag=self.tag, prefix=self.prefix)
        if self.due_since is None and self.due_until is None:
            return wanted._replace(states=[self.state]) if self.state else wanted
        until = LAST_TIME if self.due_until is None else self.due_until
        return wanted._replace(states=["scheduled"], due=(self.due_since or 0, until))


class Timer(Output):
    """Schedule, description and action are null if what is stored cannot be read."""

    __annotations__ = {
        **{
            field.encode_name: field.type
            for field in msgspec.structs.fields(TimerShape[datetime, Any])
        },
        "schedule": Schedule | None,
        "action": Annotated[dict[str, Any] | None, Field(description="With secrets masked.")],
    }


class TimerPage(Counted):
    timers: list[Timer]
    cursor: NextPage


async def timer(call: Call) -> ShownTimer | None:
    found = await call.queries.timer(call.id)
    if found.state is None:
        raise no_timer(call.id)
    return call.visible(show_timer(found, call.engine.catalog))


async def timers(call: Call) -> View:
    query, catalog = call.query, call.engine.catalog
    after = read_cursor(query.cursor, Place)
    page, after = await call.queries.timers(query.wanted, after, query.limit)
    shown, time_slice = [], TimeSlice()
    for each in page:
        shown.append(call.visible(show_timer(each, catalog)))
        if time_slice.is_over():
            await time_slice.pass_on()  # Descriptions take time, and a timer may be due.
    answer: View = {"timers": shown, "cursor": write_cursor(after)}
    if query.count:
        counts, complete = await call.queries.count(query.wanted, COUNT_LIST_FOR_SECONDS)
        answer |= {"count": sum(counts.values()), "complete": complete}
    return answer


async def command(kind: str, call: Call) -> ShownTimer:
    """Apply the body as a command of this kind, and answer with the timer."""
    body = call.body.removeprefix(BOM_UTF8)
    fields: dict[str, Any] = read_fields(body) if body.strip() else {}
    if kind == "start" and fields.keys() >= _PROGRESS:
        fields = _as_start(fields)
    _set(fields, "type", kind)
    if call.id:
        _set(fields, "id", call.id)
    await call.engine.admission.wait()
    [request] = await call.engine.intake.apply_now(msgspec.json.encode(fields), sender=call.author)
    if request.error:
        raise request.error
    call.headers["Command-Status"] = request.status
    if request.status == "conflict":
        now = request.timer.version if request.timer else NO_VERSION
        raise Refused(409, "if_version", f"the timer has changed; its version is now {now!r}")
    if request.timer is None and request.status == "expired":
        raise Refused(404, "schedule", "its times are past, so no timer was started")
    if request.timer is None:
        raise no_timer(request.id)
    if request.status == "not_found":
        raise Refused(404, "id", f"the timer is {request.timer.state}; only a start revives it")
    return request.timer


def _as_start(shown: dict[str, Raw]) -> dict[str, Any]:
    """A timer as GET shows it, so that one can be read, edited and put back."""
    fields: dict[str, Any] = {k: v for k, v in shown.items() if k not in _PROGRESS | _FACTS}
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


def _command(method: str, path: str, kind: str, summary: str, body: str) -> Route:
    return Route(method, path, partial(command, kind), summary, Timer, body, NoQuery)


_TIMER = "/api/timers/{id}"

ROUTES = (
    Route("GET", "/api/timers", timers, "List timers", TimerPage, query=TimersQuery),
    _command("POST", "/api/timers", "start", "Start a timer, with or without an id", "NewTimer"),
    Route("GET", _TIMER, timer, "Read a timer", Timer),
    _command("PUT", _TIMER, "start", "Start or replace a timer", "Definition"),
    _command("PATCH", _TIMER, "modify", "Modify a timer", "Changes"),
    _command("DELETE", _TIMER, "cancel", "Cancel a timer", "Signature"),
    _command("POST", f"{_TIMER}/pause", "pause", "Pause a timer", "Signature"),
    _command("POST", f"{_TIMER}/resume", "resume", "Resume a timer", "Signature"),
    _command("POST", f"{_TIMER}/trigger", "trigger", "Fire now, or backfill", "TriggerOptions"),
)
