"""The figures of /stats, for Prometheus."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ... import __version__
from ...errors import Unavailable
from ...model.views import View
from ...queries.runs import COUNT_LIMIT
from ..calls import Call, Content, Route
from ..monitored import Monitored, read_monitored
from .monitoring import stats

PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"


async def metrics(call: Call) -> Content:
    figures, monitored = await stats(call), None
    with suppress(Unavailable):
        monitored = await read_monitored(call.queries)
    return Content(PROMETHEUS, generate_latest(_Families(figures, monitored)))


class _Families(Collector):
    def __init__(self, stats: View, monitored: Monitored | None) -> None:
        self._stats = stats
        self._monitored = monitored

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
        yield _family("timers", "Timers in the store.", s["timers"], "state")
        yield _family("runs", f"Runs {capped}", s["runs"], "state")
        yield _family("holds", "Limit keys that a 429 or a Retry-After has on hold.", s["holds"])
        for name, meaning in (
            ("oldest_overdue", "How long the most overdue timer has waited."),
            ("run_node_wait", "How long a run that no live node can take has been due."),
            ("intake_lag", "How long commands are known to have waited, on any node."),
        ):
            if s[f"{name}_ms"] is not None:
                yield _family(f"{name}_seconds", meaning, s[f"{name}_ms"] / 1000)
        skews = {name: skew_ms / 1000 for name, skew_ms in s["clock_skews_ms"].items()}
        yield _family("clock_skew_seconds", "How far it is ahead of the others.", skews, "clock")
        held_ms = s["held_back"]["for_ms"] if s["held_back"] else 0
        yield _family("held_back_seconds", "How long due timers have waited.", held_ms / 1000)
        meaning = "Batches that fired ahead of waiting commands."
        yield _family("catch_up_limit_passes_total", meaning, s["catch_up_limit_passes"])
        meaning = "Times that timers stopped waiting for an nsqd that could hold a cancel."
        yield _family("passed_over_total", meaning, s["passed_over"])
        lateness = s["lateness"]
        buckets = [(str(bound / 1000), count) for bound, count in lateness["within_ms"].items()]
        yield HistogramMetricFamily(
            "nsq_scheduler_lateness_seconds",
            "From the due time until nsqd has the message or the run is made.",
            [*buckets, ("+Inf", lateness["count"])],
            lateness["sum_ms"] / 1000,
        )
        if self._monitored:
            yield from _of_monitored(self._monitored)
        yield from PROCESS_COLLECTOR.collect()


def _of_monitored(timers: Monitored) -> Iterator[Metric]:
    for name, meaning, values in (
        ("last_success_timestamp_seconds", "When it last succeeded, or 0.", timers.last_success),
        ("next_timestamp_seconds", "Its next scheduled time.", timers.next_time),
        ("consecutive_failures", "Attempts that have failed in a row.", timers.failures),
    ):
        yield _family(f"timer_{name}", meaning, values, "id")
    yield _family("monitored_overflow", "1 if too many timers are monitored.", timers.overflows)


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


ROUTES = (Route("GET", "/metrics", metrics, "Scrape with Prometheus", "text/plain"),)
