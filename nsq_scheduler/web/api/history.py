"""What has happened to one timer."""

from ...model.views import View, show_run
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
    found = await call.queries.history(timer, call.query.limit)
    return {"runs": [show_run(run) for run in found]}


ROUTES = (
    Route("GET", "/api/timers/{id}/runs", history, "List its runs", History, query=HistoryQuery),
)
