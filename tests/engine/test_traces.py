"""A command's trace reaches its fire, and a real exporter's spans reach a collector."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from nsq_scheduler import task
from nsq_scheduler.cli import main
from nsq_scheduler.client import after, call, every, http, publish, script
from nsq_scheduler.client.api import Api
from nsq_scheduler.model.traces import read_trace, trace_headers
from tests.support.waiting import until

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"
OTHER = f"00-{'1' * 32}-{SPAN}-01"
TRACED = {"traceparent": PARENT, "tracestate": "a=1"}
WITH_FACTS = publish("out", {}, meta_path="m")


@task("trace-of-fire")
def trace_of_fire(message, fire):
    return f"{fire.traceparent} {fire.tracestate}"


@pytest.fixture
def server():
    """Both a collector and a webhook's receiver. It fails the first request for /flaky."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            is_first = all(path != self.path for path, _, _ in requests)
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, self.headers, body))
            self.send_response(500 if self.path == "/flaky" and is_first else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = requests, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def scheduler_settings(tmp_path):
    (tmp_path / "show").write_text('#!/bin/sh\nprintf "$TRACEPARENT $TRACESTATE"')
    (tmp_path / "show").chmod(0o755)
    return {"scripts_dir": tmp_path, "http_allow": "127.0.0.1", "task_modules": __name__}


@pytest.mark.parametrize(
    ("parent", "state", "expected"),
    [
        (f" {PARENT}", "a=1 ,, b@c=x y", {"traceparent": PARENT, "tracestate": "a=1,b@c=x y"}),
        (f"01-{TRACE}-{SPAN}-01-more", 5, {"traceparent": PARENT}),
        (PARENT, "a=1\r\nHost: elsewhere", {"traceparent": PARENT}),
        (PARENT, f"a=1,b={'x' * 256},c={'x' * 256}", TRACED | {"tracestate": f"a=1,b={'x' * 256}"}),
        *((bad, "a=1", {}) for bad in (f"{PARENT}-more", f"{PARENT}\n", PARENT.upper(), 7, None)),
        *((PARENT.replace(part, "0" * len(part)), None, {}) for part in (TRACE, SPAN)),
        (f"ff-{TRACE}-{SPAN}-01", None, {}),
    ],
)
def test_what_is_malformed_is_dropped(parent, state, expected):
    assert trace_headers(read_trace(parent, state)) == expected


def test_every_action_passes_the_trace_on(scheduler, server):
    client = scheduler.client
    actions = {
        "publish": WITH_FACTS,
        "http": http(server.url, {}, headers={"Traceparent": OTHER}),
        "script": script("show"),
        "call": call("trace-of-fire"),
    }
    for name, action in actions.items():
        client.start(name, after("1h"), action, **TRACED)
    scheduler.advance("1h")
    assert json.loads(scheduler.published("out")[0])["m"].items() >= TRACED.items()
    [(_, headers, _)] = server.requests
    assert (headers.get_all("traceparent"), headers["tracestate"]) == ([PARENT], "a=1")
    assert [run.output for run in client.runs(state="succeeded")].count(f"{PARENT} a=1") == 2
    for name in actions:
        assert [entry.trace_id for entry in client.history(name)] == [TRACE, TRACE]


def test_a_timer_keeps_the_trace_of_its_latest_start_or_modify(scheduler):
    client = scheduler.client

    def next_trace(wait="1h"):
        [fire] = scheduler.advance(wait)
        return json.loads(fire.body)["m"].get("traceparent")

    client.start("a", every("1h"), WITH_FACTS, **TRACED)
    client.pause("a", traceparent=OTHER)
    client.resume("a")
    assert next_trace() == PARENT
    client.trigger("a", traceparent=OTHER)
    assert next_trace("1s") == OTHER
    client.modify("a", note="new", traceparent=OTHER)
    assert next_trace() == OTHER
    assert client.modify("a", note="newer", traceparent="malformed").status == "applied"
    assert next_trace() is None


def test_it_comes_from_headers_the_current_span_or_the_environment(scheduler):
    client, api = scheduler.client, Api(scheduler.url, None, 30)
    api._headers |= TRACED
    command = {"id": "header", "schedule": {"after": "1h"}, "action": WITH_FACTS}
    api.post("/api/timers", json.dumps(command).encode(), dict)
    api.close()
    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as span:
        client.start("span", after("1h"), WITH_FACTS)
    environment = {"SCHEDULER_URL": scheduler.url, "TRACEPARENT": PARENT}
    run = CliRunner(env=environment).invoke
    run(main, ["start", "shell", "--after", "1h", "--publish", "out", "--text", "x"])
    found = [next(client.history(name)).trace_id for name in ("header", "span", "shell")]
    assert found == [TRACE, f"{span.get_span_context().trace_id:032x}", TRACE]
    assert TRACE[:8] in run(main, ["history", "shell"]).output


@pytest.mark.parametrize("sql_url", ["sqlite"], indirect=True)
def test_spans_reach_a_collector(service, server):
    daemon = service.daemon(
        OTEL_EXPORTER_OTLP_ENDPOINT=server.url,
        OTEL_BSP_SCHEDULE_DELAY="50",
        OTEL_SERVICE_NAME="timers",
        HTTP_ALLOW="127.0.0.1",
    )
    now, webhook = {"after": 0}, http(f"{server.url}/flaky", {}) | {"retry": {"delay": "10ms"}}
    service.ask(
        service.start("untraced", now),
        service.start("plain", now, **TRACED),
        service.start("repeats", {"every": "100ms", "max_runs": 2}, **TRACED),
        service.start("webhook", now, action=webhook, **TRACED),
        {"type": "cancel", "id": "bad", "unknown": 1, **TRACED},
    )

    def spans(name=None, timer=None):
        found = []
        for body in [body for path, _, body in server.requests if path == "/v1/traces"]:
            [batch] = ExportTraceServiceRequest.FromString(body).resource_spans
            assert attributes(batch.resource)["service.name"] == "timers"
            found += batch.scope_spans[0].spans
        return [
            s for s in found if not name or (s.name, attributes(s)["timer.id"]) == (name, timer)
        ]

    def attributes(of):
        return {each.key: each.value.string_value for each in of.attributes}

    def passed_on(span):
        return f"00-{span.trace_id.hex()}-{span.span_id.hex()}"

    until(lambda: len(spans()) == 10)
    fires = service.fires(4)
    received = {f["id"]: f.get("traceparent", "")[:-3] for f in fires}
    [start], [fire] = spans("timer start", "plain"), spans("timer fire", "plain")
    for span in (start, fire):
        assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, SPAN)
    assert (received["plain"], received["untraced"]) == (passed_on(fire), "")
    assert spans("timer cancel", "bad")[0].status.code == 2

    repeats = spans("timer fire", "repeats")
    assert len({TRACE, *(span.trace_id.hex() for span in repeats)}) == 3
    assert [(s.parent_span_id, s.links[0].trace_id.hex()) for s in repeats] == [(b"", TRACE)] * 2
    assert received["repeats"] == passed_on(repeats[1])

    [fire], attempts = spans("timer fire", "webhook"), spans("timer attempt", "webhook")
    assert [(s.parent_span_id, s.status.code) for s in attempts] == [
        (fire.span_id, 2),
        (fire.span_id, 0),
    ]
    sent = [headers["traceparent"][:-3] for path, headers, _ in server.requests if path == "/flaky"]
    assert sent == list(map(passed_on, attempts))
    for event in ("run retried", "command rejected"):
        assert any(event in line and TRACE in line for line in daemon.log.splitlines())
