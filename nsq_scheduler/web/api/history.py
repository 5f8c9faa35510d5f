"""What has happened to one timer."""

from ...model.run_filter import RunFilter, Span
from ...model.views import View, published_runs, show_run
from ...validation import Input
from ..calls import Call, Route, no_timer
from .runs import Run
from .shapes import Limit, Output


class HistoryQuery(Input):
    limit: Limit = 100


class History(Output):
    runs: list[Run]


async def history(call: Call) -> View:
    timer = await call.queries.timer(call.id)
    if timer.state is None:
        raise no_timer(call.id)
    limit = call.query.limit
    stored, _ = await call.engine.run_search.page(RunFilter(timer=timer.id), Span(), limit)
    merged = sorted(stored, key=lambda run: -run.id) + published_runs(timer)[::-1]
    found = sorted(merged, key=lambda run: run.job.fire.fired_at, reverse=True)[:limit]
    return {"runs": [show_run(run) for run in found]}


ROUTES = (
    Route("GET", "/api/timers/{id}/runs", history, "List its runs", History, query=HistoryQuery),
)
