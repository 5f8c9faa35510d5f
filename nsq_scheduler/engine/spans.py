"""Whether this process exports spans. OpenTelemetry is loaded only if it does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from .tracer import Tracer

log = structlog.get_logger()

#: Like the log, it belongs to the process. None unless spans are exported.
tracer: "Tracer | None" = None

#: The entry points of the OTLP exporters, by protocol.
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


@contextmanager
def exporting(node: str) -> Iterator[None]:
    """Export if the OTEL_* variables say where to. A fault in them stops no timer."""
    global tracer
    try:
        if names := _exporter_names():
            from .tracer import Tracer

            exporters = entry_points(group="opentelemetry_traces_exporter")
            tracer = Tracer([exporters[name].load()() for name in names], node)
    except (ImportError, KeyError) as error:
        cause = f"install nsq-scheduler[otel], or the exporter that is asked for: {error}"
        log.error("spans are not exported", cause=cause)
    except Exception as error:
        log.error("spans are not exported", cause=f"{type(error).__name__}: {error}")
    try:
        yield
    finally:
        if tracer:
            tracer.close()
        tracer = None


def _exporter_names() -> list[str]:
    default = "otlp" if _otlp_variable("ENDPOINT") else "none"
    names = (os.environ.get("OTEL_TRACES_EXPORTER") or default).lower().replace(",", " ").split()
    protocol = _otlp_variable("PROTOCOL") or "http/protobuf"
    return [_OTLP.get(protocol, protocol) if n == "otlp" else n for n in names if n != "none"]


def _otlp_variable(name: str) -> str | None:
    get = os.environ.get
    return get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or get(f"OTEL_EXPORTER_OTLP_{name}")
