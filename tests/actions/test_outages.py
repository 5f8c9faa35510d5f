"""Partners that are away for hours or days, on the fixture's clock."""

import json
from datetime import timedelta

import pytest

from nsq_scheduler.client import Batch, Invalid, after, every, http
from tests.support.waiting import until

from .receiver import Gate, Receiver

ONCE = {"attempts": 1}
SLOWLY = {"delay": "10h"}


@pytest.fixture
def client(scheduler):
    return scheduler.client


def states(client, **filters):
    """Oldest first."""
    runs = sorted(client.runs(**filters), key=lambda run: run.id)
    return ["retrying" if run.retrying and run.attempts else run.state for run in runs]


def test_a_webhook_is_tried_for_three_days(scheduler, client, receiver):
    client.start("a", after("0s"), http(receiver.endpoint(500).url))
    scheduler.advance("71h")
    assert (states(client), client.get("a").error) == (["retrying"], "HTTP 500")
    scheduler.advance("2h1m")
    [run] = client.runs()
    assert (run.state, client.get("a").state) == ("failed", "failed")
    assert 80 < run.attempts < 110


def test_no_delay_and_no_attempts_is_no_flood(scheduler, client, receiver):
    endpoint = receiver.endpoint(500)
    client.start(None, after("0s"), http(endpoint.url, retry={"delay": "0s"}))
    began = scheduler.now
    scheduler.advance("5s")
    assert 12 <= len(endpoint.requests) <= 11 + (scheduler.now - began).total_seconds()


def test_a_retry_gives_way_to_the_next_regular_time(scheduler, client, receiver):
    endpoint = receiver.endpoint(500, 200)
    client.start("a", every("1h"), http(endpoint.url, {"n": 1}, retry=SLOWLY))
    scheduler.advance("2h")
    assert (states(client), client.get("a").error) == (["failed", "succeeded"], None)
    [notice] = map(json.loads, scheduler.published("scheduler.failed"))
    assert (notice["error"], notice["action"]["message"]) == ("HTTP 500", {"n": 1})


def test_a_corrected_action_reaches_waiting_and_failed_runs(scheduler, client, receiver):
    right = receiver.endpoint()
    for name, status in (("waiting", 500), ("failed", 404)):
        wrong = http(receiver.endpoint(status).url, "old", retry=SLOWLY)
        client.start(name, after("0s"), wrong)
    client.trigger("waiting")
    scheduler.advance("1m")
    assert sorted(states(client)) == ["failed", "queued", "retrying"]

    for name in ("waiting", "failed"):
        assert client.modify(name, action=http(right.url, name)).status == "applied"
    scheduler.advance()
    assert client.retry(timer="failed") == 1
    scheduler.advance()
    assert [request.body for request in right.requests] == [b'"waiting"'] * 2 + [b'"failed"']
    assert [timer.state for timer in client.timers()] == ["done", "done"]


def test_an_action_corrected_during_an_attempt_is_tried_at_once(scheduler, client, receiver):
    wrong, right = receiver.endpoint(gate := Gate(500)), receiver.endpoint()
    client.start("a", after("0s"), http(wrong.url, retry=SLOWLY))
    wrong.wait()
    client.modify("a", action=http(right.url, retry=SLOWLY))
    gate.set()
    scheduler.advance("1m")
    assert states(client) == ["succeeded"]


def test_a_timer_that_begins_anew_leaves_its_runs_their_action(scheduler, client, receiver):
    old, new = receiver.endpoint(500, 200), receiver.endpoint()
    client.start("a", after("0s"), http(old.url, "old", retry=SLOWLY))
    scheduler.advance("1m")
    client.start("a", after("30d"), http(new.url, "new"))
    scheduler.advance("1d")
    assert ([request.body for request in old.requests], new.requests) == ([b'"old"'] * 2, [])


def test_a_slow_rate_uses_no_attempts_and_a_cancel_ends_it(scheduler, client, receiver):
    endpoint, batch = receiver.endpoint(), Batch()
    for number in range(10):
        action = http(endpoint.url, number, retry=ONCE, limit={"rate": "4/d"})
        batch.start(None, after(timedelta(seconds=number)), action, tags=["partner"])
    client.send(batch)
    scheduler.advance("1d")
    assert [request.body for request in endpoint.requests] == [b"0", b"1", b"2", b"3"]
    client.cancel(tag="partner")
    scheduler.advance("3d")
    assert states(client) == ["succeeded"] * 4 + ["cancelled"] * 6


@pytest.mark.parametrize("schedule", [after("1h"), every("1h")])
@pytest.mark.parametrize("cancel", [{"id": "a"}, {"tag": "t"}, None])
def test_a_cancel_rules_out_a_retry_for_good(scheduler, client, receiver, schedule, cancel):
    action = http(receiver.endpoint(404).url)
    client.start("a", schedule, action, tags=["t"])
    scheduler.advance("61m")
    if cancel:
        client.cancel(**cancel)
    client.start("a", after("30d"), action)
    assert client.retry(state="failed") == (0 if cancel else 1)


@pytest.mark.parametrize("overlap", ["skip", "replace", "allow"])
def test_a_backfill_runs_whole_and_in_order(scheduler, client, receiver, overlap):
    endpoint = receiver.endpoint(gate := Gate())
    client.start("a", {"cron": "0 0 1 1 *"}, http(endpoint.url, overlap=overlap))
    client.backfill("a", "2020-01-01T00:00Z", "2022-01-01T00:00Z")
    endpoint.wait()
    assert states(client) == ["running", "queued", "queued"]
    gate.set()
    scheduler.advance("1m")
    assert states(client) == ["succeeded"] * 3


def test_failed_runs_stay_until_dealt_with_or_old(scheduler, client, receiver):
    endpoint = receiver.endpoint(404, 404, 404, 200)
    client.start("ended", {"every": "1m", "max_runs": 2}, http(endpoint.url))
    client.start("b", {"at": "2000-01-01T00:00Z"}, http(endpoint.url))
    scheduler.advance("29d")
    assert states(client) == ["failed"] * 3
    assert client.retry(timer="b") == 1
    assert client.dismiss(next(client.runs(state="failed")).id) == 1
    scheduler.advance()
    assert states(client) == ["succeeded", "failed", "dismissed"]
    with pytest.raises(Invalid, match="dismissed"):
        client.retry(next(client.runs(state="dismissed")).id)
    scheduler.advance("2d")
    until(lambda: states(client, timer="ended") == ["dismissed"] * 2)


def test_a_new_run_replaces_the_one_under_way(client, receiver):
    endpoint = receiver.endpoint(gate := Gate(), 200)
    client.start("a", every("365d"), http(endpoint.url, overlap="replace"))
    client.trigger("a")
    endpoint.wait()
    client.trigger("a")
    until(lambda: states(client) == ["cancelled", "succeeded"], 30)
    gate.set()
    new, old = client.runs()
    assert "replaced" in old.error
    assert old.finished_at <= new.started_at
    assert client.get("a").error is None


def test_one_dead_partner_after_another_does_not_hide_a_healthy_one(scheduler, client, receiver):
    """More lines wait for their one slot than a page of wake-ups holds."""
    gate, batch = Gate(), Batch()
    with Receiver() as dead:
        url = dead.endpoint(gate).url
        for number in range(250):
            limit = {"key": "dead", "concurrency": 1, "rate": f"{1000 + number}/s"}
            batch.start(None, after("0s"), http(url, limit=limit, timeout="1h"))
        client.send(batch)
        healthy = receiver.endpoint()
        client.start(None, after("100ms"), http(healthy.url))
        healthy.wait()
        assert states(client).count("running") <= 2
        gate.set()
