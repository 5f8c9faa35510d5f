"""One bad run, large payloads and many waiting targets cost the other runs nothing."""

from collections import Counter

import pytest

from nsq_scheduler.actions.http.action import Http
from nsq_scheduler.client import Batch, after, every, http
from nsq_scheduler.engine.runs import planning, room
from nsq_scheduler.engine.runs.leasing import Leasing
from nsq_scheduler.engine.runs.results import Results
from nsq_scheduler.store.runs.lines import Lines
from tests.support.waiting import until

from .receiver import Gate, Receiver


def start_many(client, count, action):
    batch = Batch()
    for number in range(count):
        batch.start(f"t-{number}", after("0s"), action(number))
    client.send(batch)


@pytest.mark.parametrize(
    ("stage", "method", "sent"), [(Leasing, "_is_too_late", 99), (Results, "_end", 100)]
)
def test_a_bug_that_one_run_meets_fails_it_alone(
    scheduler, receiver, monkeypatch, stage, method, sent
):
    real = getattr(stage, method)

    def faulty(self, *arguments):
        about_it = any(getattr(each, "timer_id", None) == "t-37" for each in arguments)
        if about_it and not getattr(arguments[-1], "failure", None):
            raise RuntimeError("a bug")
        return real(self, *arguments)

    monkeypatch.setattr(stage, method, faulty)
    endpoint = receiver.endpoint()
    start_many(scheduler.client, 100, lambda number: http(endpoint.url))
    scheduler.advance("1s")
    assert Counter(run.state for run in scheduler.client.runs()) == {"succeeded": 99, "failed": 1}
    assert "RuntimeError" in scheduler.client.get("t-37").error
    assert len(endpoint.requests) == sent


def test_large_payloads_under_way_are_bounded_and_leave_room(scheduler, receiver, monkeypatch):
    monkeypatch.setattr(room, "PAYLOADS_BYTES", 1_000_000)
    client, text = scheduler.client, "x" * 100_000
    with Receiver() as slow:
        hung, healthy = slow.endpoint(gate := Gate()), receiver.endpoint()
        start_many(client, 20, lambda number: http(hung.url, text=text))
        hung.wait(5)
        client.start("other", after("0s"), http(healthy.url, text=text))
        healthy.wait()
        assert len(list(client.runs(state="running", prefix="t-"))) == 5
        gate.set()
        assert {request.body for request in hung.wait(20)} == {text.encode()}


def test_lines_that_wait_are_not_looked_at(scheduler, receiver, monkeypatch):
    client, dead, healthy = scheduler.client, receiver.endpoint(500), receiver.endpoint()
    start_many(client, 100, lambda n: http(dead.url, retry={"delay": "1h"}, limit={"key": str(n)}))
    scheduler.advance("1s")
    looked_at, heads = set(), Lines.heads

    async def watched(self, wanted):
        looked_at.update(route.key for route in wanted)
        return await heads(self, wanted)

    monkeypatch.setattr(Lines, "heads", watched)
    client.start("healthy", after("0s"), http(healthy.url, limit={"key": "healthy"}))
    scheduler.advance("1s")
    assert (looked_at, len(healthy.requests)) == ({"healthy"}, 1)


@pytest.mark.parametrize("shared", ["host", "key"])
def test_lines_that_wait_for_one_thing_are_looked_at_as_one(
    scheduler, receiver, monkeypatch, shared
):
    """Each run has a line of its own, by its key or by its host, and more than a page wait."""
    client, slow, count = scheduler.client, receiver.endpoint(gate := Gate()), 300
    if shared == "host":
        at_once = 64
        start_many(client, count, lambda n: http(slow.url, limit={"key": str(n)}))
    else:
        at_once, limit = 20, {"key": "shared", "concurrency": 20}
        monkeypatch.setattr(Http, "target", property(lambda self: self.url.partition("?")[2]))
        start_many(client, count, lambda n: http(f"{slow.url}?host-{n}", limit=limit))
    until(lambda: len(list(client.runs(state="waiting"))) == count - at_once, 30)
    looked_at, heads = [], Lines.heads

    async def watched(self, wanted):
        looked_at.append(len(wanted))
        return await heads(self, wanted)

    with Receiver() as other:
        healthy = other.endpoint()
        client.start("first", after("0s"), http(healthy.url + "?other"))
        healthy.wait()
        monkeypatch.setattr(Lines, "heads", watched)
        client.start("second", after("0s"), http(healthy.url + "?other"))
        healthy.wait(2)
    assert 0 < max(looked_at) <= 4
    assert until(lambda: len(slow.requests) >= at_once) and len(slow.requests) == at_once
    # None of those that waited is forgotten.
    gate.set()
    until(lambda: not any(client.runs(state="waiting")), 60)


def test_trimming_a_timers_runs_spares_the_failed(scheduler, receiver, monkeypatch):
    monkeypatch.setattr(planning, "RUNS_KEPT", 3)
    monkeypatch.setattr(planning, "TRIM_EVERY_RUNS", 2)
    scheduler.client.start("a", every("1m"), http(receiver.endpoint(404, 200).url))
    scheduler.advance("8m")
    assert [run.state for run in scheduler.client.runs()] == ["succeeded"] * 4 + ["failed"]
