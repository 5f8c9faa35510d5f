"""Runs: listing them, and retrying those that failed."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from ...model.run import RunState
from ...model.views import View, show_run
from ...validation import AnyCase, Input
from ..calls import Call, NoQuery, Refused, Route
from .shapes import Cursor, Limit, NextPage, Output, read_cursor, write_cursor

RunStateName = Literal[
    "waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled"
]


class RunsQuery(Input):
    state: Annotated[RunStateName | None, AnyCase] = None
    limit: Limit = 100
    cursor: Cursor = ""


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
    state: RunStateName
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


async def runs(call: Call) -> View:
    query = call.query
    state = RunState[query.state.upper()] if query.state else None
    found, more = await call.queries.runs(state, read_cursor(query.cursor, int), query.limit)
    last = found[-1].id if found and more else None
    return {"runs": [show_run(run) for run in found], "cursor": write_cursor(last)}


async def retry(call: Call) -> View:
    run = None
    if call.id.isascii() and call.id.isdigit() and len(call.id) < 19:
        engine = call.engine
        run = await engine.committer.commit(
            lambda tx: engine.results.retry_by_hand(tx, int(call.id))
        )
    if run is None:
        raise Refused(404, "id", "there is no such run")
    return show_run(run)


ROUTES = (
    Route("GET", "/api/runs", runs, "List runs", RunPage, query=RunsQuery),
    Route("POST", "/api/runs/{id}/retry", retry, "Retry a failed run", Run, query=NoQuery),
)
