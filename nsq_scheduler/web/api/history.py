"""What has happened to one timer."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ...model.run_views import fire_of, published_run, show_entry, show_run
from ...model.runs import run as runs
from ...model.runs.filter import LAST, Place, RunFilter, Span
from ...model.runs.run import RunState
from ...model.timers.history import Commanded, Fired, Missed, Verb, Why
from ...model.timers.timer import Timer
from ...model.views import View
from ...validation import Input
from ..calls import Call, Route, no_timer
from .runs import Run
from .shapes import Cursor, Limit, NextPage, Output, Since, Until, read_cursor, write_cursor

_Entry = Commanded | Fired | Missed

#: The search for the runs of a page of fires ends after this many pages of this many runs.
_RUN_PAGES, _RUNS_IN_A_PAGE = 10, 500


class _Place(NamedTuple):
    """Within one millisecond, commands come before fires."""

    at: int
    is_fire: bool = False
    number: int = 0


class HistoryQuery(Input):
    since: Since | None = None
    until: Until | None = None
    limit: Limit = 100
    cursor: Cursor = ""


class TimerRunsQuery(Input):
    limit: Limit = 100


class CommandEntry(Output):
    kind: Verb
    at: datetime
    by: str | None
    reason: str | None
    via: Literal["bus", "table", "http", "task"] | None
    token: Annotated[str | None, Field(description="The name of the API token.")]
    changed: Annotated[list[str], Field(description="The parts of a live timer that it changed.")]
    tag: Annotated[str | None, Field(description="If the command was for a tag.")]
    trace_id: str | None


class FiredEntry(Output):
    kind: Literal["fired"]
    at: datetime
    due_at: datetime
    fire_id: str
    manual: bool
    run: Run | None
    trace_id: str | None


class MissedEntry(Output):
    kind: Literal["missed"]
    at: datetime
    since: Annotated[datetime, Field(alias="from")]
    until: Annotated[datetime, Field(alias="to")]
    count: int
    why: Why


class HistoryPage(Output):
    history: list[CommandEntry | FiredEntry | MissedEntry]
    cursor: NextPage


class TimerRuns(Output):
    runs: list[Run]


async def history(call: Call) -> View:
    query = call.query
    until = LAST if query.until is None else query.until
    before = read_cursor(query.cursor, _Place) or _Place(LAST)
    timer, entries = await _read(call)
    found = [(p, e) for p, e in entries if p < before and _overlaps(e, query.since or 0, until)]
    page = [entry for _, entry in found[: query.limit]]
    by_fire = await _runs_of(call, timer, [e for e in page if type(e) is Fired and e.has_run])
    return {
        "history": [show_entry(timer.id, entry, by_fire) for entry in page],
        "cursor": write_cursor(found[len(page) - 1][0] if len(found) > len(page) else None),
    }


async def timer_runs(call: Call) -> View:
    timer, entries = await _read(call)
    limit = call.query.limit
    stored, _ = await call.engine.run_search.page(RunFilter(timer=timer.id), Span(), limit)
    published = [e for _, e in entries if type(e) is Fired and not e.has_run][:limit]
    merged = sorted(stored, key=lambda run: -run.id)
    merged += [published_run(timer.id, entry) for entry in published]
    found = sorted(merged, key=lambda run: run.job.fire.fired_at, reverse=True)[:limit]
    return {"runs": [show_run(run, call.may_write) for run in found]}


def _overlaps(entry: _Entry, since: int, until: int) -> bool:
    """Missed times are recorded when an outage ends, but belong to all of its days."""
    begins = entry.since if isinstance(entry, Missed) else entry.at
    return begins <= until and entry.at >= since


async def _read(call: Call) -> tuple[Timer, list[tuple[_Place, _Entry]]]:
    """The timer, and its history newest first."""
    timer = await call.queries.timer(call.id)
    if timer.state is None:
        raise no_timer(call.id)
    commands, fires = await call.queries.history(timer, call.engine.clock.now())
    entries: list[tuple[_Place, _Entry]] = [(_Place(e.at, False, n), e) for n, e in commands]
    entries += [(_Place(e.at, True, n), e) for n, e in fires]
    return timer, sorted(entries, key=lambda pair: pair[0], reverse=True)


async def _runs_of(call: Call, timer: Timer, fires: Collection[Fired]) -> dict[str, View]:
    """By fire id. Where a fire has a run on each node, one that did not succeed comes first."""
    wanted = {fire_of(timer.id, entry).id for entry in fires}
    found: dict[str, runs.Run] = {}
    rest = Span(Place(min(entry.due_at for entry in fires), 0)) if fires else None
    for _ in range(_RUN_PAGES):
        if rest is None or len(found) == len(wanted):
            break
        page, rest = await call.engine.run_search.page(
            RunFilter(timer=timer.id), rest, _RUNS_IN_A_PAGE
        )
        for run in page:
            fire_id = run.job.fire.id
            known = found.get(fire_id)
            if fire_id in wanted and (known is None or known.state is RunState.SUCCEEDED):
                found[fire_id] = run
    return {fire_id: show_run(run, call.may_write) for fire_id, run in found.items()}


_TIMER = "/api/timers/{id}"

ROUTES = (
    Route("GET", f"{_TIMER}/history", history, "Read its history", HistoryPage, query=HistoryQuery),
    Route("GET", f"{_TIMER}/runs", timer_runs, "List its runs", TimerRuns, query=TimerRunsQuery),
)
