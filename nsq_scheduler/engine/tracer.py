"""The spans of traced commands, fires and attempts. It needs the extra `otel`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import (
    Link,
    Span,
    SpanKind,
    StatusCode,
    get_current_span,
    set_span_in_context,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .. import __version__
from ..model.commands.fields import COMMANDS
from ..model.commands.request import Request
from ..model.fire import Fire
from ..model.runs.run import Run
from ..model.traces import read_trace, trace_headers
from ..schedules import format_time

_W3C = TraceContextTextMapPropagator()


class Tracer:
    """Spans hold ids and outcomes, and no payload or error text, which an erase could not reach."""

    def __init__(self, exporters: Iterable[SpanExporter], node: str) -> None:
        defaults = {"name": "nsq-scheduler", "version": __version__, "instance.id": node}
        resource = Resource.create({f"service.{key}": value for key, value in defaults.items()})
        # Not the global provider, which users' tasks may want to set.
        self._provider = TracerProvider(resource=resource.merge(OTELResourceDetector().detect()))
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._start = self._provider.get_tracer("nsq_scheduler", __version__).start_span

    def close(self) -> None:
        self._provider.shutdown()

    def commands(self, requests: Iterable[Request]) -> None:
        """Each span runs from the receipt of its command until now."""
        for request in requests:
            if not request.parked and (trace := request.trace()):
                kind = request.command.type
                name = request.id or request.command.id or ""
                subject = {"timer.tag": request.tag} if request.tag else {"timer.id": name}
                span = self._start(
                    f"timer {kind if kind in COMMANDS else 'command'}",
                    _context(trace),
                    SpanKind.SERVER if request.direct else SpanKind.CONSUMER,
                    subject | {"timer.status": request.status},
                    start_time=request.stamp.received_ns,
                )
                if request.error:
                    span.set_status(StatusCode.ERROR)
                span.end()

    def fire(
        self, after_commit: Callable[[Callable[[], None]], None], fire: Fire, begins_trace: bool
    ) -> None:
        """Make the fire's span what it passes on. That is exported only if the fire commits."""
        context = _context(fire.trace)
        links = [Link(get_current_span(context).get_span_context())] if begins_trace else []
        parent = Context() if begins_trace else context
        span = self._start("timer fire", parent, SpanKind.PRODUCER, _facts(fire), links)
        fire.trace = _trace_of(span) or fire.trace
        after_commit(span.end)

    @contextmanager
    def attempt(self, run: Run, fire: Fire) -> Iterator[None]:
        """`fire` is this attempt's own copy."""
        route = run.job.route
        own: dict[str, str | int] = {"timer.attempt": run.attempts, "timer.action": route.type}
        facts = _facts(fire) | own | {"timer.target": route.target}
        span = self._start("timer attempt", _context(fire.trace), SpanKind.CLIENT, facts)
        fire.trace = _trace_of(span) or fire.trace
        try:
            yield
        except BaseException:
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            span.end()


def _facts(fire: Fire) -> dict[str, str | int]:
    due_at = format_time(fire.due_at)
    return {"timer.id": fire.timer_id, "timer.fire_id": fire.id, "timer.due_at": due_at}


def _context(trace: str) -> Context:
    return _W3C.extract(trace_headers(trace))


def _trace_of(span: Span) -> str:
    headers: dict[str, str] = {}
    _W3C.inject(headers, set_span_in_context(span))
    return read_trace(headers.get("traceparent"), headers.get("tracestate"))
