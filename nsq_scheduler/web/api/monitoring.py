"""Health and figures, as JSON."""

import socket
from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Any, get_args

import msgspec
from pydantic import Field, RootModel

from ... import __version__
from ...engine.metrics import LATENESS_BOUNDS
from ...errors import Unavailable
from ...model.commands.fields import COMMANDS
from ...model.commands.request import Status
from ...model.views import View
from ...queries.runs import COUNT_LIMIT
from ...schedules import format_time
from ...settings import Access
from ..calls import JSON, Call, Content, Route
from .shapes import Output


class Problems(RootModel[dict[str, str]]):
    """Why the node is not ready, by part: `store`, `bus`, `commands`, `timers` or `progress`."""


class Token(Output):
    """The caller's. Where no token is set, every caller is an admin."""

    name: str | None
    access: Access


class Info(Output):
    name: str
    version: str
    node: str
    hostname: str
    start_time: Annotated[int, Field(description="Epoch seconds, as nsqd gives it.")]
    roles: list[str]
    topic: str
    channel: str
    actions: list[str]
    token: Token


class Stats(RootModel[dict[str, Any]]):
    """The figures of /metrics."""


async def ping(call: Call) -> Content:
    return Content("text/plain", b"OK")


async def ready(call: Call) -> Content:
    problems = call.engine.problems
    return Content(JSON, msgspec.json.encode(problems), 503 if problems else 200)


async def info(call: Call) -> View:
    engine, node = call.engine, call.engine.heartbeat.node
    return {
        "name": "nsq-scheduler",
        "version": __version__,
        "node": node.name,
        "hostname": socket.gethostname(),
        "start_time": node.started_at // 1000,
        "roles": node.roles,
        "topic": engine.settings.scheduler_topic,
        "channel": engine.settings.scheduler_channel,
        "actions": sorted(call.actions),
        "token": {"name": call.caller.name or None, "access": call.caller.access},
    }


async def stats(call: Call) -> View:
    engine = call.engine
    census = runs = holds = node_wait_ms = None
    with suppress(Unavailable):  # The rest matters most during an outage.
        census = await call.queries.census()
        runs = await engine.run_search.counts()
        holds = await engine.run_search.count_holds()
        node_wait_ms = await engine.run_search.waiting_for_a_node(engine.clock.now())
    now, counted = engine.clock.now(), engine.metrics
    held = engine.horizon.held_back
    # Series that begin at zero let Prometheus see their first increase.
    commands = defaultdict(dict, {kind: dict.fromkeys(get_args(Status), 0) for kind in COMMANDS})
    commands["unknown"]["rejected"] = 0
    for (kind, status), number in counted.commands.items():
        commands[kind][status] = number
    return {
        "node": engine.heartbeat.node.name,
        "now": format_time(now),
        "problems": engine.problems,
        "commands": commands,
        "fires": dict.fromkeys(call.actions, 0) | counted.fires,
        "missed": counted.missed,
        "attempts": dict.fromkeys(("succeeded", "retried", "failed"), 0) | counted.attempts,
        "lateness": {
            "count": counted.lateness_buckets[-1],
            "sum_ms": counted.lateness_sum,
            "within_ms": dict(zip(LATENESS_BOUNDS, counted.lateness_buckets, strict=False)),
        },
        "oldest_overdue_ms": census
        and now - min(census.earliest_due or now, engine.tag_walker.overdue_since or now, now),
        "intake_lag_ms": engine.horizon.lag(),
        "held_back": held
        and {
            "since": format_time(held.since),
            "for_ms": now - held.since,
            "cause": held.cause,
            "past_limit": held.past_limit,
        },
        "catch_up_limit_passes": engine.horizon.limit_passes,
        "away": {x.name: {"state": x.state, "cause": x.cause} for x in engine.monitor.away},
        "passed_over": engine.monitor.patience.passes,
        "clock_skews_ms": engine.clocks.skews_ms,
        "transaction_retries": engine.store.retries,
        "timers": census and census.timers,
        "runs": runs,
        "holds": holds,
        "run_node_wait_ms": node_wait_ms,
        "count_limit": COUNT_LIMIT,
        "connections": {
            "store": {engine.store.address: not engine.store.problem},
            "publisher": engine.publisher.connections(),
            "consumer": {k: v for each in engine.consumers for k, v in each.connections().items()},
        },
    }


ROUTES = (
    Route("GET", "/ping", ping, "Check it is alive", "text/plain", public=True),
    Route("GET", "/ready", ready, "Check store and bus", Problems, public=True),
    Route("GET", "/info", info, "Read the version", Info),
    Route("GET", "/stats", stats, "Read the figures", Stats),
)
