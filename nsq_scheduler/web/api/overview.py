"""Figures for the whole cluster."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from ...engine.metrics import MINUTE_MS, MINUTES_KEPT
from ...model.views import View
from ...schedules import format_time
from ..calls import Call, Route
from .shapes import Output


class Series(Output):
    """Each list has a number for each step."""

    start: Annotated[datetime, Field(alias="from")]
    step_ms: int


class Fired(Series):
    fires: list[int]
    worst_lateness_ms: list[int]


class Activity(Output):
    fired: Fired


async def activity(call: Call) -> View:
    return {"fired": await _fired(call)}


async def _fired(call: Call) -> View:
    nodes, now = await call.queries.nodes(), call.engine.clock.now()
    start = now - now % MINUTE_MS - (MINUTES_KEPT - 1) * MINUTE_MS
    fires, worst = [0] * MINUTES_KEPT, [0] * MINUTES_KEPT
    for minute in (minute for node in nodes for minute in node.minutes):
        if 0 <= (step := (minute.at - start) // MINUTE_MS) < MINUTES_KEPT:
            fires[step] += minute.fires
            worst[step] = max(worst[step], minute.worst_lateness_ms)
    series = {"fires": fires, "worst_lateness_ms": worst}
    return {"from": format_time(start), "step_ms": MINUTE_MS, **series}


ROUTES = (Route("GET", "/api/activity", activity, "Read the cluster's activity", Activity),)
