"""Runs: listing and grouping them, and retrying or dismissing them."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import accumulate, pairwise
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace
from pydantic import Field

from ...errors import Invalid
from ...model.action import PATH_KEPT
from ...model.commands.fields import MAX_NAME
from ...model.run_views import show_run
from ...model.runs.filter import LAST, Place, RunFilter, Selection, Span, Verb
from ...model.runs.run import ERROR_KEPT, OPEN, RunState
from ...model.shapes import RunStateName
from ...model.views import View, optional_time
from ...schedules import format_time
from ...validation import AnyCase, Input
from ..calls import Call, NoQuery, Refused, Route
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

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]

#: The most that a selection takes, packed or unpacked. That is millions of runs.
SELECTION_BYTES = 8 * 1024 * 1024


class _Filter(Input):
    """An empty text is refused, because leaving it out would widen a retry to every run."""

    state: str | None = None
    timer: Annotated[Name | None, Field(description="The id of its timer.")] = None
    tag: Name | None = None
    prefix: Annotated[Name | None, Field(description="How its timer's id begins.")] = None
    target: Annotated[str | None, Field(min_length=1, max_length=300)] = None
    path: Annotated[str | None, Field(min_length=1, max_length=PATH_KEPT)] = None
    error: Annotated[str | None, Field(min_length=1, max_length=ERROR_KEPT)] = None
    since: Since | None = None
    until: Until | None = None

    def wanted(self, now: int) -> RunFilter:
        texts = self.timer, self.tag, self.prefix, self.target, self.path, self.error
        states = tuple(state for state in RunState if self.state in (None, state.shown))
        wanted = RunFilter(states, *(text or "" for text in texts))  # type: ignore[arg-type]
        if self.state == "retrying":
            return replace(wanted, states=tuple(sorted(OPEN)), retrying_at=now)
        return wanted

    @property
    def span(self) -> Span:
        until = LAST if self.until is None else self.until
        return Span(Place(self.since or 0, 0), Place(until, LAST))


class RunsQuery(_Filter):
    state: Annotated[Literal[RunStateName, "retrying"] | None, AnyCase] = None
    limit: Limit = 100
    cursor: Cursor = ""
    count: CountToo = False


class Failures(_Filter):
    """The runs that have failed, or that are not getting through."""

    state: Annotated[Literal["failed", "retrying"], AnyCase] = "failed"


class RunsToRetry(Failures):
    selection: Annotated[str | None, Field(description="From a dry run, with no filter.")] = None


class RunsToDismiss(_Filter):
    """`waiting` takes the queued too, and with `timer` alone the rest of its backfills."""

    state: Annotated[Literal["failed", "retrying", "waiting", "queued", "running"], AnyCase] = (
        "failed"
    )
    selection: Annotated[str | None, Field(description="From a dry run, with no filter.")] = None

    def wanted(self, now: int) -> RunFilter:
        wanted = super().wanted(now)
        if self.state == "waiting":  # Or the next in each queue would start in their place.
            return replace(wanted, states=(*wanted.states, RunState.QUEUED))
        return wanted


class DryRun(Input):
    dry_run: Annotated[bool, Field(description="Count them, and change nothing.")] = False


class Attempt(Output):
    node: str | None
    started_at: datetime
    finished_at: datetime | None
    path: str | None
    error: str | None
    output: str | None


class Run(Output):
    id: Annotated[int | None, Field(description="Null for a message that was published.")]
    timer_id: str
    fire_id: str
    type: str
    target: str | None
    path: Annotated[
        str | None, Field(description="Of the URL. Null for a token that may only read.")
    ]
    limit_key: str | None
    backfill: bool
    state: RunStateName
    retrying: Annotated[bool, Field(description="Open, and not getting through.")]
    stopping: Annotated[bool, Field(description="Running, and about to be stopped.")]
    held_until: datetime | None
    held_because: str | None
    role: str | None
    node: str | None
    attempts: int
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    next_attempt_at: datetime | None
    error: str | None
    output: Annotated[str | None, Field(description="Null for a token that may only read.")]
    history: list[Attempt]


class RunPage(Counted):
    runs: list[Run]
    cursor: NextPage


class Group(Output):
    type: str
    target: str | None
    path: Annotated[str | None, Field(description="Null if they have many, or it is not shown.")]
    error: str
    count: int
    first_at: datetime
    last_at: datetime
    held_until: datetime | None


class Groups(Output):
    groups: list[Group]


class Count(Output):
    count: int
    selection: Annotated[str, Field(description="Of a dry run: the runs that it counted.")] = ""


def _wanted(call: Call) -> RunFilter:
    query: _Filter = call.query
    if query.path and not call.may_write:
        raise Refused(403, "path", "a path may be secret, so this filter needs write access")
    return query.wanted(call.engine.clock.now())


async def runs(call: Call) -> View:
    query: RunsQuery = call.query
    span = query.span
    if place := read_cursor(query.cursor, Place):
        span = Span(span.low, min(span.high, place))
    wanted = _wanted(call)
    found, rest = await call.engine.run_search.page(wanted, span, query.limit)
    shown = [show_run(run, call.may_write) for run in found]
    answer: View = {"runs": shown, "cursor": write_cursor(rest and rest.high)}
    if query.count:
        counted = await call.engine.run_search.count(wanted, query.span, COUNT_LIST_FOR_SECONDS)
        answer["count"], answer["complete"] = counted
    return answer


async def groups(call: Call) -> View:
    wanted = _wanted(call)
    shown = [
        {
            "type": group.type,
            "target": group.target or None,
            "path": group.path or None,
            "error": group.error,
            "count": group.count,
            "first_at": format_time(group.first_at),
            "last_at": format_time(group.last_at),
            "held_until": optional_time(group.held_until or None),
        }
        for group in await call.engine.run_search.groups(wanted, call.query.span, call.may_write)
    ]
    return {"groups": shown}


async def one(verb: Verb, call: Call) -> View:
    if call.id.isascii() and call.id.isdigit() and len(call.id) < 19:
        await call.engine.by_hand.one(verb, int(call.id))
        for run in await call.engine.run_search.load([int(call.id)]):
            return show_run(run, call.may_write)
    raise Refused(404, "id", "there is no such run")


async def many(verb: Verb, model: type[RunsToRetry | RunsToDismiss], call: Call) -> View:
    by_hand = call.engine.by_hand
    asked = call.read_body(model, "give a filter as the body; {} means every failed run")
    given = asked.model_dump(exclude_none=True, exclude_unset=True).keys()
    if asked.selection is None:
        backfills = asked.state == "waiting" and given == {"timer", "state"}
        wanted = asked.wanted(call.engine.clock.now())
        selection, count = await by_hand.select(verb, wanted, asked.span, backfills)
        if call.query.dry_run:
            return {"count": count, "selection": _pack(selection)}
    elif given != {"selection"} or call.query.dry_run:
        raise Invalid("selection", "goes with no filter, and not with dry_run")
    else:
        selection = _unpack(asked.selection, verb)
    return {"count": await by_hand.many(selection)}


def _pack(selection: Selection) -> str:
    """The ids go as the steps between them, which compress well."""
    steps = [after - before for before, after in pairwise([0, *selection.ids])]
    packed = zlib.compress(msgspec.msgpack.encode(replace(selection, ids=steps)))
    return urlsafe_b64encode(packed).decode()


def _unpack(text: str, verb: Verb) -> Selection:
    with suppress(ValueError, zlib.error):
        packed = zlib.decompressobj().decompress(urlsafe_b64decode(text), SELECTION_BYTES)
        selection = msgspec.msgpack.decode(packed, type=Selection)
        steps = selection.ids
        if selection.verb == verb and min(steps, default=1) > 0 and sum(steps) < LAST:
            return replace(selection, ids=list(accumulate(steps)))
    raise Invalid("selection", f"is not what a dry run of {verb} answered")


def _by_hand(verb: Verb, model: type[RunsToRetry | RunsToDismiss]) -> tuple[Route, Route]:
    word, all_of, one_of = verb.capitalize(), partial(many, verb, model), partial(one, verb)
    path = f"/api/runs/{verb}"
    return (
        Route("POST", path, all_of, f"{word} runs", Count, model, DryRun, SELECTION_BYTES),
        Route("POST", f"/api/runs/{{id}}/{verb}", one_of, f"{word} a run", Run, query=NoQuery),
    )


ROUTES = (
    Route("GET", "/api/runs", runs, "List runs", RunPage, query=RunsQuery),
    Route("GET", "/api/runs/groups", groups, "Group failures", Groups, query=Failures),
    *_by_hand("retry", RunsToRetry),
    *_by_hand("dismiss", RunsToDismiss),
)
