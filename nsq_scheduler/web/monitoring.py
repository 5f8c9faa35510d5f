"""Health and figures, as JSON and for Prometheus."""

import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from .. import __version__
from ..engine.metrics import LATENESS_BOUNDS, SLICE
from ..errors import Unavailable
from ..model.commands import COMMANDS
from ..model.views import View
from ..schedules import format_time
from ..store.listing import COUNT_LIMIT
from .calls import JSON, Call, Content

PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_STATUSES = ("applied", "unchanged", "stale", "not_found", "rejected")


async def ping(call: Call) -> Content:
    return Content("text/plain", b"OK")


async def ready(call: Call) -> Content:
    problems = call.engine.problems
    return Content(JSON, msgspec.json.encode(problems), 503 if problems else 200)


async def info(call: Call) -> View:
    context, node = call.engine.context, call.engine.presence.node
    return {
        "name": "nsq-scheduler",
        "version": __version__,
        "node": node.name,
        "hostname": socket.gethostname(),
        "start_time": node.started_at // 1000,
        "roles": node.roles,
        "topic": context.settings.scheduler_topic,
        "channel": context.settings.scheduler_channel,
        "actions": sorted(context.catalog.types),
    }


async def stats(call: Call) -> View:
    engine, context = call.engine, call.engine.context
    census = None
    with suppress(Unavailable):  # The rest matters most during an outage.
        census = await call.queries.census()
    now, counted = context.clock.now(), context.metrics
    applied = engine.catch_up.applied_here(now)
    # Series that begin at zero let Prometheus see their first increase.
    commands = defaultdict(dict, {kind: dict.fromkeys(_STATUSES, 0) for kind in COMMANDS})
    commands["unknown"]["rejected"] = 0
    for (kind, status), number in counted.commands.items():
        commands[kind][status] = number
    return {
        "node": engine.presence.node.name,
        "now": format_time(now),
        "problems": engine.problems,
        "commands": commands,
        "fires": dict.fromkeys(context.catalog.types, 0) | counted.fires,
        "missed": counted.missed,
        "attempts": dict.fromkeys(("succeeded", "retried", "failed"), 0) | counted.attempts,
        "lateness": {
            "count": counted.lateness_buckets[-1],
            "sum_ms": counted.lateness_sum,
            "within_ms": dict(zip(LATENESS_BOUNDS, counted.lateness_buckets, strict=False)),
        },
        "oldest_overdue_ms": census and max(now - (census.earliest_due or now), 0),
        "intake_lag_ms": None if applied is None else now - applied,
        "clock_skew_ms": context.clock.skew,
        "transaction_retries": context.database.retries,
        "timers": census and census.timers,
        "runs": census and census.runs,
        "count_limit": COUNT_LIMIT,
        "connections": {
            "store": {context.database.backend.address: not context.database.problem},
            "publisher": context.publisher.connections(),
            "consumer": {k: v for each in engine.consumers for k, v in each.connections().items()},
        },
        "slice_ms": SLICE,
        "recent": [
            {"at": format_time(s.at), "fires": s.fires, "worst_lateness_ms": s.worst_lateness}
            for s in counted.recent
        ],
    }


async def metrics(call: Call) -> Content:
    return Content(PROMETHEUS, generate_latest(_Families(await stats(call))))


class _Families(Collector):
    def __init__(self, stats: View) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        s = self._stats
        build = {__version__: {s["node"]: 1}}
        yield _family("build_info", "The version and the node's name.", build, "version", "node")
        yield _family("ready", "1 if the store and the bus are usable.", not s["problems"])
        links = s["connections"]
        yield _family("connection_up", "1 if the server is reachable.", links, "kind", "address")
        yield _family("commands_total", "Commands handled.", s["commands"], "type", "status")
        yield _family("fires_total", "Fires.", s["fires"], "action")
        yield _family("missed_total", "Scheduled times with no fire of their own.", s["missed"])
        yield _family("attempts_total", "Attempts at runs.", s["attempts"], "outcome")
        yield _family("transaction_retries_total", "After lock waits.", s["transaction_retries"])
        capped = f"in the store, counted up to {COUNT_LIMIT}."
        yield _family("timers", f"Timers {capped}", s["timers"], "state")
        yield _family("runs", f"Runs {capped}", s["runs"], "state")
        for name, meaning in (
            ("oldest_overdue", "How long the most overdue timer has waited."),
            ("intake_lag", "The age of the oldest command that this node has yet to apply."),
            ("clock_skew", "How far this host's clock is ahead of the database's."),
        ):
            if s[f"{name}_ms"] is not None:
                yield _family(f"{name}_seconds", meaning, s[f"{name}_ms"] / 1000)
        lateness = s["lateness"]
        buckets = [(str(bound / 1000), count) for bound, count in lateness["within_ms"].items()]
        yield HistogramMetricFamily(
            "nsq_scheduler_lateness_seconds",
            "From the due time until nsqd has the message or the run is made.",
            [*buckets, ("+Inf", lateness["count"])],
            lateness["sum_ms"] / 1000,
        )
        yield from PROCESS_COLLECTOR.collect()


def _family(name: str, meaning: str, values: object, *labels: str) -> Metric:
    """`values` is a number inside one mapping for each label, or None if it is not known."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"nsq_scheduler_{name}", meaning, labels=labels)

    def add(path: list[str], value: object) -> None:
        if isinstance(value, Mapping):
            for key, inner in value.items():
                add([*path, key], inner)
        elif isinstance(value, int | float):
            family.add_metric(path, value)

    add([], values)
    return family
