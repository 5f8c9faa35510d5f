"""Figures for the whole cluster: what has fired, and what is due."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from ...engine.metrics import MINUTE_MS, MINUTES_KEPT
from ...model.views import View, show_timer
from ...queries.timers import TimerFilter
from ...schedules import format_time
from ...store.timers.search import Place
from ..calls import Call, Route
from ..forecast import HOUR_MS
from .shapes import Output
from .timers import Timer

SOONEST_TIMERS = 6


class Series(Output):
    """Each list has a number for each step."""

    start: Annotated[datetime, Field(alias="from")]
    step_ms: int


class Fired(Series):
    fires: list[int]
    worst_lateness_ms: list[int]


class Upcoming(Series):
    fires: list[int]
    estimated: Annotated[bool, Field(description="Whether repeats were counted from a sample.")]


class Activity(Output):
    fired: Fired
    upcoming: Annotated[Upcoming | None, Field(description="Null until it has been counted.")]
    soonest: Annotated[list[Timer], Field(description="The few that are due first.")]


async def activity(call: Call) -> View:
    fired, due = await _fired(call), await call.forecast.read(call.engine.clock.now())
    upcoming = due and {
        "from": format_time(due.start),
        "step_ms": HOUR_MS,
        "fires": due.fires,
        "estimated": due.estimated,
    }
    return {"fired": fired, "upcoming": upcoming, "soonest": await _soonest(call)}


async def _soonest(call: Call) -> list[object]:
    """A plain listing would begin with the one-shots that have fired and whose runs are open."""
    due = (await call.queries.census()).earliest_due
    if due is None:
        return []
    scheduled = TimerFilter(["scheduled"])
    found, _ = await call.queries.timers(scheduled, Place(due, -1, b""), SOONEST_TIMERS)
    catalog = call.engine.catalog
    return [call.visible(show_timer(each, catalog)) for each in found if each.next_at is not None]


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
