"""The nodes of the cluster."""

from datetime import datetime
from typing import Literal

from ...model.views import View
from ...schedules import format_time
from ..calls import Call, Route
from .shapes import Output


class Node(Output):
    name: str
    state: Literal["live", "stopped", "lost"]
    problems: dict[str, str]
    version: str
    roles: list[str]
    offers: dict[str, list[str] | None]
    started_at: datetime
    seen_at: datetime
    clock_skews_ms: dict[str, int]


class Nodes(Output):
    nodes: list[Node]


async def nodes(call: Call) -> View:
    found, now = await call.queries.nodes(), call.engine.clock.now()
    shown = [
        {
            "name": node.name,
            "state": "live" if node.is_live(now) else "stopped" if node.stopped else "lost",
            "problems": node.problems,
            "version": node.version,
            "roles": node.roles,
            "offers": {k: None if v is None else sorted(v) for k, v in node.offers.items()},
            "started_at": format_time(node.started_at),
            "seen_at": format_time(node.seen_at),
            "clock_skews_ms": node.clock_skews_ms,
        }
        for node in found
    ]
    return {"nodes": shown}


ROUTES = (Route("GET", "/api/nodes", nodes, "List nodes", Nodes),)
