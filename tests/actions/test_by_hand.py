"""What someone on call sees of runs that are stuck, and how they lift, stop and retry them."""

import json
from collections import Counter
from datetime import timedelta

import pytest

from nsq_scheduler.client import Batch, Client, Invalid, after, every, http
from nsq_scheduler.engine.clock import Clock
from nsq_scheduler.engine.runs import by_hand
from nsq_scheduler.model.runs.run import CUT_MARK, OUTPUT_KEPT
from nsq_scheduler.queries import runs as search
from nsq_scheduler.testing.scheduler import Scheduler
from tests.support.waiting import until

from .receiver import Gate
from .team import is_running, pids_in

A_DAY = 429, {"Retry-After": 86_400}, b""
SLOWLY = {"delay": "10h"}


@pytest.fixture
def client(scheduler):
    return scheduler.client


def get(client, path, **query):
    return client._transport().ask(lambda api: api.get(path, dict, **query)).result()


def groups(client, state):
    found = get(client, "/api/runs/groups", state=state)["groups"]
    return [(group["path"], group["error"], group["count"]) for group in found]


def path_of(endpoint):
    return "/" + endpoint.url.rpartition("/")[2]


def start_many(client, prefix, count, action, delay="0s"):
    batch = Batch()
    for number in range(count):
        batch.start(f"{prefix}{number}", after(delay), action)
    client.send(batch)


def states(client, **filters):
    return Counter(run.state for run in client.runs(**filters))


def test_a_hold_is_seen_and_lasts_a_minute_but_for_the_run_that_got_it(scheduler, client, receiver):
    endpoint = receiver.endpoint(A_DAY, A_DAY, 200)
    client.start("first", after("0s"), http(endpoint.url))
    start_many(client, "held-", 3, http(endpoint.url), "10s")
    client.start("other-key", after("10s"), http(receiver.endpoint().url, limit={"key": "k"}))
    scheduler.advance("30s")
    stuck = {run.timer_id: run for run in client.runs(state="retrying")}
    assert stuck.keys() == {"first", "held-0", "held-1", "held-2"}
    assert stuck["first"].held_until - scheduler.now > timedelta(hours=23)
    assert timedelta(0) < stuck["held-0"].held_until - scheduler.now < timedelta(seconds=31)
    assert all("HTTP 429" in run.held_because for run in stuck.values())
    stats = get(client, "/stats")
    assert (stats["holds"], stats["runs"]["retrying"]) == (1, 4)

    scheduler.advance("1m")
    assert len(endpoint.requests) == 2
    scheduler.advance("1m")
    assert states(client) == {"succeeded": 3, "waiting": 2}
    assert get(client, "/stats")["holds"] == 0


@pytest.mark.parametrize("limit", [{}, {"key": "partner", "concurrency": 5}])
def test_a_retry_of_a_held_run_ends_the_hold(scheduler, client, receiver, limit):
    endpoint = receiver.endpoint(A_DAY, 200)
    client.start("first", after("0s"), http(endpoint.url, limit=limit))
    start_many(client, "held-", 3, http(endpoint.url, limit=limit), "1s")
    scheduler.advance("2s")
    client.retry(next(client.runs(timer="held-1")).id)
    scheduler.advance("1s")
    assert states(client) == {"succeeded": 3, "waiting": 1}


def test_a_retry_after_is_not_cut_short_by_a_clock_that_lags(client, receiver, monkeypatch):
    """`now` lags while the readings of the clocks are slow, and catches up later."""
    now = Clock.now
    monkeypatch.setattr(Clock, "now", lambda clock: now(clock) - 100)
    endpoint = receiver.endpoint(A_DAY)
    client.start("a", after("0s"), http(endpoint.url))
    [request] = endpoint.wait()
    next_attempt_at = until(lambda: next(client.runs()).next_attempt_at)
    assert next_attempt_at.timestamp() >= request.at + 86_400


def test_the_end_of_a_hold_reaches_every_line_with_its_key(scheduler, client, receiver):
    endpoint = receiver.endpoint(A_DAY, 200)
    client.start("first", after("0s"), http(endpoint.url))
    key = endpoint.url.split("/")[2]
    for number, limit in enumerate([{}, {"key": key}, {"concurrency": 5}, {"rate": "100/s"}]):
        client.start(f"held-{number}", after("1s"), http(endpoint.url, limit=limit))
    scheduler.advance("2s")
    assert states(client) == {"waiting": 5}
    client.retry(next(client.runs(timer="held-2")).id)
    scheduler.advance("3s")
    assert states(client) == {"succeeded": 4, "waiting": 1}


def test_partners_on_one_host_are_groups_that_are_dismissed_whole(scheduler, client, receiver):
    busy = 503, {"Retry-After": 600}, b""
    large, small = receiver.endpoint(busy), receiver.endpoint(busy)
    start_many(client, "large-", 100, http(f"{large.url}?token=secret"))
    start_many(client, "small-", 40, http(small.url), "15s")
    scheduler.advance("20s")
    assert groups(client, "retrying") == [
        (path_of(large), "HTTP 503", 100),
        (path_of(small), "HTTP 503", 40),
    ]
    assert client.dismiss(state="retrying", path=path_of(small), error="HTTP 503") == 40
    scheduler.advance("3m")
    assert (small.requests, client.get("small-0").state) == ([], "failed")


def test_paths_that_hold_ids_are_one_group(scheduler, client, receiver, monkeypatch):
    monkeypatch.setattr(search, "MOST_PATHS", 2)
    for _ in range(4):
        client.start(None, after("0s"), http(receiver.endpoint(404).url))
    scheduler.advance("1s")
    assert groups(client, "failed") == [(None, "HTTP 404", 4)]


def test_a_run_is_retrying_in_its_next_attempt_and_so_is_one_behind_it(scheduler, client, receiver):
    endpoint, healthy = receiver.endpoint(504, gate := Gate(504)), receiver.endpoint(gate)
    client.start("slow", after("0s"), http(endpoint.url, retry={"delay": "0s"}))
    client.start("healthy", after("0s"), http(healthy.url))
    endpoint.wait(2), healthy.wait()
    client.trigger("slow"), client.trigger("healthy")
    until(lambda: states(client, state="queued")["queued"] == 2)
    stuck = sorted((run.state, run.timer_id, run.error) for run in client.runs(state="retrying"))
    assert stuck == [("queued", "slow", "HTTP 504"), ("running", "slow", "HTTP 504")]
    assert client.retry(state="retrying") == 0
    assert client.dismiss(state="retrying") == 2
    until(lambda: states(client, timer="slow") == {"cancelled": 1, "dismissed": 1})
    gate.set()
    assert len(endpoint.requests) == 2


def test_a_selection_is_what_was_counted_and_no_more(scheduler, client, receiver):
    action = http(receiver.endpoint(500).url)
    start_many(client, "seen-", 3, action)
    scheduler.advance("1s")
    chosen = client.select_runs("dismiss", state="retrying")
    start_many(client, "later-", 5, action)
    scheduler.advance("5s")  # Those that were counted fail again too.
    with pytest.raises(Invalid, match="dry run of retry"):
        client.retry(chosen)
    assert (chosen.count, client.dismiss(chosen), client.dismiss(chosen)) == (3, 3, 0)
    assert states(client, prefix="later-") == {"waiting": 5}


def test_a_retry_does_not_count_the_runs_of_cancelled_timers(scheduler, client, receiver):
    action = http(receiver.endpoint(404).url)
    start_many(client, "t", 3, action)
    scheduler.advance("1s")
    client.cancel("t0"), client.cancel("t1")
    client.start("t1", after("30d"), action)
    for verb, count in (("retry", 1), ("dismiss", 3)):
        assert client.select_runs(verb, state="failed").count == count


def test_a_retry_after_a_new_start_calls_the_corrected_url(scheduler, client, receiver):
    wrong, right = receiver.endpoint(404), receiver.endpoint()
    client.start("a", after("0s"), http(wrong.url))
    scheduler.advance("1s")
    client.start("a", after("30d"), http(right.url))
    assert client.retry(timer="a") == 1
    scheduler.advance("1s")
    [run] = client.runs()
    assert (run.state, run.path) == ("succeeded", path_of(right))
    assert [attempt.path for attempt in run.history] == [path_of(wrong), path_of(right)]


def test_many_failed_runs_of_one_timer_are_retried_a_few_at_a_time(
    scheduler, client, receiver, monkeypatch
):
    monkeypatch.setattr(by_hand, "MOST_OPEN_RUNS", 4)
    monkeypatch.setattr(by_hand, "BATCH_RUNS", 3)
    monkeypatch.setattr(by_hand, "POSTPONE_MS", 20)
    endpoint = receiver.endpoint(*[404] * 12, gate := Gate())
    client.start("a", {"every": "1m", "max_runs": 12}, http(endpoint.url))
    client.start("b", after("15m"), http(receiver.endpoint(404, 200).url))
    scheduler.advance("20m")
    assert client.retry(state="failed") == 13
    until(lambda: states(client, timer="b") == {"succeeded": 1})
    endpoint.wait(13)
    assert states(client, timer="a") == {"running": 1, "queued": 3, "failed": 8}
    gate.set()
    fire_ids = [request.headers["webhook-id"] for request in endpoint.wait(24)]
    assert sorted(fire_ids[:12]) == sorted(fire_ids[12:])


def test_dismiss_stops_a_script_on_another_node(team, script, tmp_path):
    action = script(f"echo $$ > {tmp_path}/pid; echo begun; exec sleep 600")
    timer = team.start(action | {"node": {"role": "db"}, "retry": {"attempts": 3}})
    [pid], [run] = pids_in(tmp_path / "pid"), team.runs(timer)
    status, answer = team.daemons[0].request("POST", f"/api/runs/{run['id']}/dismiss")
    assert (status, answer["node"]) == (200, "b")
    [run] = team.finished(timer)
    assert (run["state"], run["attempts"], run["output"]) == ("cancelled", 1, "begun\n")
    assert ("dismissed" in run["error"], is_running(pid)) == (True, False)
    assert team.timer(timer)["state"] == "failed"


@pytest.mark.parametrize("overlap", ["skip", "replace"])
def test_a_backfill_and_the_regular_times_leave_each_other_alone(
    scheduler, client, receiver, overlap
):
    endpoint = receiver.endpoint(500, 200)
    client.start("a", every("1h"), http(endpoint.url, retry=SLOWLY, overlap=overlap))
    client.backfill(
        "a", scheduler.now - timedelta(hours=20.5), scheduler.now - timedelta(minutes=1)
    )
    scheduler.advance("3h")
    found = Counter((run.backfill, run.state) for run in client.runs())
    assert found == {(False, "succeeded"): 3, (True, "waiting"): 1, (True, "queued"): 19}


def test_a_long_backfill_delays_no_regular_time_or_trigger(scheduler, client, receiver):
    endpoint = receiver.endpoint(500, 200)
    client.start("a", every("1m"), http(endpoint.url, retry=SLOWLY))
    client.backfill("a", scheduler.now - timedelta(hours=4), scheduler.now - timedelta(minutes=1))
    endpoint.wait()
    client.trigger("a")
    scheduler.advance("2m1s")
    others = [run for run in client.runs() if not run.backfill]
    assert (len(others), client.get("a").missed) == (3, 0)
    assert states(client, state="queued") == {"queued": 99}


def test_dismissing_what_waits_drops_the_rest_of_a_backfill(scheduler, client, receiver):
    endpoint = receiver.endpoint(500, 200)
    client.start("a", every("1h"), http(endpoint.url, retry=SLOWLY))
    client.backfill(
        "a", scheduler.now - timedelta(hours=300.5), scheduler.now - timedelta(minutes=1)
    )
    scheduler.advance("1s")
    chosen = client.select_runs("dismiss", timer="a", state="waiting")
    assert (chosen.count, client.dismiss(chosen)) == (300, 300)
    scheduler.advance("2h")
    assert states(client) == {"dismissed": 100, "succeeded": 2}


def test_long_output_is_cut_with_a_mark(scheduler, client, receiver):
    for size in (OUTPUT_KEPT, OUTPUT_KEPT + 1):
        client.start(size, after("0s"), http(receiver.endpoint((200, {}, b"x" * size)).url))
    scheduler.advance("1s")
    outputs = {run.output for run in client.runs()}
    assert outputs == {"x" * OUTPUT_KEPT, CUT_MARK + "x" * OUTPUT_KEPT}


def test_output_is_only_for_tokens_that_may_write(receiver):
    tokens = {access: {"token": access * 8, "access": access} for access in ("read", "write")}
    settings = {"api_tokens": tokens, "events_topic": "events"}
    with (
        Scheduler(settings) as scheduler,
        Client.over_http(scheduler.url, token="read" * 8) as reader,
        Client.over_http(scheduler.url, token="write" * 8) as writer,
    ):
        writer.start("a", after("0s"), http(receiver.endpoint((401, {}, b"echoed%2Fkey")).url))
        scheduler.advance("1s")
        for path in ("/api/runs", "/api/timers/a/runs", "/api/timers/a/history"):
            assert "echoed" in json.dumps(get(writer, path))
            assert "echoed" not in json.dumps(get(reader, path))
        on_the_bus = scheduler.published("scheduler.failed") + scheduler.published("events")
        assert b"HTTP 401" in on_the_bus[0] and b"echoed" not in b"".join(on_the_bus)
