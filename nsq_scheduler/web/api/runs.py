"""Runs: listing and grouping them, and retrying or dismissing those that failed."""

from codecs import BOM_UTF8
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from ...errors import Invalid
from ...model.commands.fields import MAX_NAME
from ...model.runs.filter import LAST, Place, RunFilter, Span, Verb
from ...model.runs.run import ERROR_KEPT, RunState
from ...model.views import View, show_run
from ...schedules import Time, format_time
from ...validation import AnyCase, Input, explain
from ..calls import Call, NoQuery, Refused, Route
from .shapes import Cursor, Limit, NextPage, Output, read_cursor, write_cursor

RunStateName = Literal[
    "waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled", "dismissed"
]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]


class _Filter(Input):
    """An empty text is refused, because leaving it out would widen a retry to every run."""

    state: str | None = None
    timer: Annotated[Name | None, Field(description="The id of its timer.")] = None
    tag: Name | None = None
    prefix: Annotated[Name | None, Field(description="How its timer's id begins.")] = None
    target: Annotated[str | None, Field(min_length=1, max_length=300)] = None
    error: Annotated[str | None, Field(min_length=1, max_length=ERROR_KEPT)] = None
    since: Time | None = None
    until: Time | None = None

    @property
    def wanted(self) -> RunFilter:
        states = [s for s in RunState if self.state in (None, s.shown, s.name.lower())]
        texts = self.timer, self.tag, self.prefix, self.target, self.error
        return RunFilter(tuple(states), *(text or "" for text in texts))

    @property
    def span(self) -> Span:
        until = LAST if self.until is None else self.until
        return Span(Place(self.since or 0, 0), Place(until, LAST))


class RunsQuery(_Filter):
    state: Annotated[Literal[RunStateName, "retrying"] | None, AnyCase] = None
    limit: Limit = 100
    cursor: Cursor = ""


class Failures(_Filter):
    """The runs that have failed, or that wait for a retry."""

    state: Annotated[Literal["failed", "retrying"], AnyCase] = "failed"


class DryRun(Input):
    dry_run: Annotated[bool, Field(description="Count them, and change nothing.")] = False


class Attempt(Output):
    node: str | None
    started_at: datetime
    finished_at: datetime | None
    error: str | None
    output: str | None


class Run(Output):
    id: Annotated[int | None, Field(description="Null for a message that was published.")]
    timer_id: str
    fire_id: str
    type: str
    target: str | None
    limit_key: str | None
    state: RunStateName
    retrying: Annotated[bool, Field(description="Waiting, after an attempt that failed.")]
    role: str | None
    node: str | None
    attempts: int
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    next_attempt_at: datetime | None
    error: str | None
    output: str | None
    history: list[Attempt]


class RunPage(Output):
    runs: list[Run]
    cursor: NextPage


class Group(Output):
    type: str
    target: str | None
    error: str
    count: int
    first_at: datetime
    last_at: datetime


class Groups(Output):
    groups: list[Group]


class Count(Output):
    count: int


async def runs(call: Call) -> View:
    query: RunsQuery = call.query
    span = query.span
    if place := read_cursor(query.cursor, Place):
        span = Span(span.low, min(span.high, place))
    found, rest = await call.engine.run_search.page(query.wanted, span, query.limit)
    return {"runs": list(map(show_run, found)), "cursor": write_cursor(rest and rest.high)}


async def groups(call: Call) -> View:
    shown = [
        {
            "type": group.type,
            "target": group.target or None,
            "error": group.error,
            "count": group.count,
            "first_at": format_time(group.first_at),
            "last_at": format_time(group.last_at),
        }
        for group in await call.engine.run_search.groups(call.query.wanted, call.query.span)
    ]
    return {"groups": shown}


async def one(verb: Verb, call: Call) -> View:
    run = None
    if call.id.isascii() and call.id.isdigit() and len(call.id) < 19:
        run = await call.engine.by_hand.one(verb, int(call.id))
    if run is None:
        raise Refused(404, "id", "there is no such run")
    return show_run(run)


async def many(verb: Verb, call: Call) -> View:
    body = call.body.removeprefix(BOM_UTF8)
    if not body.strip():
        raise Invalid("", "give a filter as the body; {} means every failed run")
    try:
        asked = Failures.model_validate_json(body)
    except ValidationError as error:
        raise explain(error, Failures) from None
    if call.query.dry_run:
        return {"count": await call.engine.run_search.count(asked.wanted, asked.span)}
    return {"count": await call.engine.by_hand.many(verb, asked.wanted, asked.span)}


def _by_hand(verb: Verb) -> tuple[Route, Route]:
    word, all_of, one_of = verb.capitalize(), partial(many, verb), partial(one, verb)
    return (
        Route("POST", f"/api/runs/{verb}", all_of, f"{word} runs", Count, Failures, DryRun),
        Route("POST", f"/api/runs/{{id}}/{verb}", one_of, f"{word} a run", Run, query=NoQuery),
    )


ROUTES = (
    Route("GET", "/api/runs", runs, "List runs", RunPage, query=RunsQuery),
    Route("GET", "/api/runs/groups", groups, "Group failures", Groups, query=Failures),
    *_by_hand("retry"),
    *_by_hand("dismiss"),
)
