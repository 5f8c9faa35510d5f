"""Every route of the API. The server and the OpenAPI document are both made from this table."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from ..model.parser import MAX_COMMAND
from ..validation import Input
from . import monitoring, prometheus, reads, writes
from .calls import JSON_LINES, Call
from .inputs import AnyQuery, CommandsQuery, HistoryQuery, NoQuery, RunsQuery, TimersQuery


class Route(NamedTuple):
    method: str
    path: str
    serve: Callable[[Call], Awaitable[object]]
    summary: str = ""
    #: The name of a schema, or a media type.
    answer: str = ""
    #: The name of a schema.
    body: str = ""
    query: type[Input] = AnyQuery
    max_body: int = MAX_COMMAND
    #: Whether it needs no token.
    public: bool = False


def _command(method: str, path: str, kind: str, summary: str, body: str = "") -> Route:
    return Route(method, path, partial(writes.command, kind), summary, "Timer", body, NoQuery)


_TIMER = "/api/timers/{id}"

ROUTES = (
    Route("GET", "/api/timers", reads.timers, "List timers", "TimerPage", query=TimersQuery),
    _command("POST", "/api/timers", "start", "Start a timer, with or without an id", "NewTimer"),
    Route("GET", _TIMER, reads.timer, "Read a timer", "Timer"),
    _command("PUT", _TIMER, "start", "Start or replace a timer", "Definition"),
    _command("PATCH", _TIMER, "modify", "Modify a timer", "Changes"),
    _command("DELETE", _TIMER, "cancel", "Cancel a timer"),
    _command("POST", f"{_TIMER}/pause", "pause", "Pause a timer"),
    _command("POST", f"{_TIMER}/resume", "resume", "Resume a timer"),
    _command("POST", f"{_TIMER}/trigger", "trigger", "Fire a timer once now"),
    Route("GET", f"{_TIMER}/runs", reads.history, "List its runs", "History", query=HistoryQuery),
    Route("GET", "/api/runs", reads.runs, "List runs", "RunPage", query=RunsQuery),
    Route("POST", "/api/runs/{id}/retry", writes.retry, "Retry a failed run", "Run", query=NoQuery),
    Route("GET", "/api/nodes", reads.nodes, "List nodes", "Nodes"),
    Route(
        "POST",
        "/api/commands",
        writes.commands,
        "Apply commands",
        "Replies",
        "BusMessage",
        CommandsQuery,
        max_body=16 * MAX_COMMAND,
    ),
    Route("GET", "/api/export", reads.export, "Export live timers", JSON_LINES, query=NoQuery),
    Route("POST", "/api/preview", reads.preview, "Preview a schedule", "Times", "Preview", NoQuery),
    Route("GET", "/ping", monitoring.ping, "Check it is alive", "text/plain", public=True),
    Route("GET", "/ready", monitoring.ready, "Check store and bus", "Problems", public=True),
    Route("GET", "/info", monitoring.info, "Read the version", "Info"),
    Route("GET", "/stats", monitoring.stats, "Read the figures", "Stats"),
    Route("GET", "/metrics", prometheus.metrics, "Scrape with Prometheus", "text/plain"),
)
