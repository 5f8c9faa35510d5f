"""Leases, commands during a run, overlap, placement, events and history."""

import json
import threading
import time

import pytest

from tests.support.service import now_ms
from tests.support.waiting import until

from .conftest import LEASE
from .receiver import Gate
from .team import QUICK, YEARLY

WHERE = {"type": "script", "name": "where"}


def about(tap, timer_id):
    return [body for body in map(json.loads, tap.bodies) if body["id"] == timer_id]


def test_a_run_that_lasts_three_leases_starts_once(team, receiver):
    endpoint = receiver.endpoint(lambda request: time.sleep(3 * LEASE) or 200)
    run = team.run(endpoint.action(retry=QUICK))
    assert (run["state"], run["attempts"], len(endpoint.requests)) == ("succeeded", 1, 1)


def test_a_failed_run_is_announced_and_can_be_retried_by_hand(team, receiver):
    endpoint = receiver.endpoint(500, 500, 500, 200)
    run = team.run(endpoint.action(retry=QUICK | {"attempts": 2}, message={"order": 42}))
    timer = run["timer_id"]
    [notice] = until(lambda: about(team.failed, timer))
    assert (notice["error"], notice["run"]["id"]) == ("HTTP 500", run["id"])
    assert notice["action"]["message"] == {"order": 42}
    assert team.timer(timer)["state"] == "failed"

    assert team.request("POST", f"/api/runs/{run['id']}/retry")[0] == 200
    [again] = team.finished(timer)
    assert (again["state"], again["attempts"], again["fire_id"]) == ("succeeded", 4, run["fire_id"])
    assert team.timer(timer)["state"] == "done"
    assert team.request("POST", f"/api/runs/{run['id']}/retry")[0] == 400


def test_a_repeating_timer_goes_on_after_a_failure(team, receiver):
    action = receiver.endpoint(404, 200).action(overlap="queue")
    timer = team.start(action, {"every": 100, "max_runs": 2, "misfire": "all"})
    assert [run["state"] for run in team.finished(timer, 2)] == ["failed", "succeeded"]


@pytest.mark.parametrize(
    ("command", "state"),
    [
        ({"type": "modify", "schedule": {"at": "2100-01-01T00:00Z"}}, "scheduled"),
        ({"type": "pause"}, "paused"),
        ({"type": "cancel"}, "cancelled"),
    ],
)
def test_a_command_from_the_receiver_holds_when_the_run_ends(team, receiver, command, state):
    timer, statuses = f"own-{command['type']}", []

    def answer(request):
        body = command | {"id": timer}
        statuses.append(team.request("POST", "/api/commands", [body])[1][0]["status"])
        return 200

    due_now = {"schedule": YEARLY, "restore": {"next_at": now_ms()}}
    fields = {} if command["type"] == "modify" else due_now
    run = team.run(receiver.endpoint(answer).action(), id=timer, **fields)
    assert (statuses, run["state"]) == (["applied"], "succeeded")
    assert team.timer(timer)["state"] == state
    if command["type"] == "modify":
        assert team.timer(timer)["next_at"].startswith("2100")


@pytest.mark.parametrize("by", ["id", "tag"])
def test_a_cancel_stops_retries_and_queued_runs(team, receiver, by):
    endpoint, name = receiver.endpoint(500), f"retrying-{by}"
    team.start(endpoint.action(retry={"delay": "1h"}), id=name, tags=[name])
    endpoint.wait()
    team.command("trigger", name)
    until(lambda: team.states(name) == ["waiting", "queued"])
    assert team.service.statuses({"type": "cancel", by: name}) == ["applied"]
    assert [run["state"] for run in team.finished(name, 2)] == ["cancelled", "cancelled"]
    assert len(endpoint.requests) == 1


def test_an_attempt_that_fails_after_a_cancel_is_not_retried(team, receiver):
    endpoint = receiver.endpoint(gate := Gate(500))
    timer = team.start(endpoint.action(retry=QUICK))
    endpoint.wait()
    team.command("cancel", timer)
    gate.set()
    [run] = team.finished(timer)
    assert (run["state"], run["attempts"], len(endpoint.requests)) == ("cancelled", 1, 1)


@pytest.mark.parametrize(
    ("overlap", "others", "requests"),
    [(None, "skipped", 1), ("queue", "queued", 3), ("allow", "running", 3)],
)
def test_overlap(team, receiver, overlap, others, requests):
    endpoint = receiver.endpoint(gate := Gate())
    timer = team.start(endpoint.action(overlap=overlap), {"every": 100, "max_runs": 3})
    until(lambda: team.states(timer) == ["running", others, others])
    gate.set()
    runs = team.finished(timer, 3)
    assert len(endpoint.requests) == requests
    assert team.timer(timer)["state"] == "done"
    if overlap == "queue":
        assert [r.headers["webhook-id"] for r in endpoint.requests] == [r["fire_id"] for r in runs]


def test_runs_never_overlap_across_nodes(team, receiver):
    busy = threading.Lock()

    def answer(request):
        if not busy.acquire(blocking=False):
            return 409
        time.sleep(0.002)
        busy.release()
        return 200

    endpoint = receiver.endpoint(answer)
    timer = team.start(endpoint.action(), YEARLY)
    for count in (50, 100, 149, 150):
        team.service.send(*[{"type": "trigger", "id": timer}] * (count - len(endpoint.requests)))
        endpoint.wait(count)
        runs = team.finished(timer)
        assert {run["state"] for run in runs} == {"succeeded"}
    assert len(runs) == 150
    assert runs[-1]["fire_id"] == endpoint.requests[-1].headers["webhook-id"]


def test_a_role_picks_one_node_or_all(team, home):
    assert team.run(WHERE | {"node": {"role": "db"}})["output"] == f"{home / 'b'}\n"
    assert team.run({"type": "script", "name": "only-b"})["node"] == "b"
    assert team.run(WHERE | {"node": {"role": "worker"}})["node"] in ("a", "b")
    runs = team.finished(team.start(WHERE | {"node": {"role": "worker", "all": True}}), 2)
    assert {run["output"] for run in runs} == {f"{home / node}\n" for node in "ab"}


def test_a_failure_on_one_of_all_nodes_fails_the_timer(team):
    timer = team.start({"type": "script", "name": "fails-on-a", "node": {"all": True}})
    states = {run["node"]: run["state"] for run in team.finished(timer, 2)}
    assert states == {"a": "failed", "b": "succeeded"}
    assert team.timer(timer)["state"] == "failed"


def test_a_run_waits_visibly_for_its_role(team, home):
    timer = team.start(WHERE | {"node": {"role": "gpu"}})
    [run] = until(lambda: team.runs(timer))
    team.run(WHERE)
    assert (team.runs(timer), run["state"], run["role"]) == ([run], "waiting", "gpu")

    late = team.service.daemon(NODE_NAME="c", NODE_ROLES="gpu", SCRIPTS_DIR=home / "a")
    assert team.finished(timer)[0]["node"] == "c"
    assert late.stop() == 0


def test_events_reach_notify_the_events_topic_and_hooks(team, home):
    topic = f"{team.service.topic}.notify"
    notified = team.service.tap(topic)
    action = {"type": "call", "name": "divide", "retry": QUICK | {"attempts": 2}}
    timer = team.start(action, notify=topic)
    events = [message.json() for message in notified.wait(6)]
    names = ["timer:started", *["task:start", "task:failure"] * 2, "timer:completed"]
    assert sorted(event["event"] for event in events) == sorted(names)
    until(lambda: len(about(team.events, timer)) == 6)
    failures = sorted(
        (e for e in events if e["event"] == "task:failure"), key=lambda e: e["attempt"]
    )
    assert [event["final"] for event in failures] == [False, True]
    assert all(e["error"] == "ZeroDivisionError" and e["duration_ms"] >= 0 for e in failures)

    def hooked(name):
        lines = (home / "hooks.jsonl").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    # Beside a hook that exits.
    until(lambda: [event for event in hooked("task:failure") if event["id"] == timer] == failures)
    until(lambda: hooked("run:start") and all("due_count" in e for e in hooked("run:complete")))
    until(lambda: hooked("run:complete"))


def test_a_stuck_hook_harms_no_timer(team):
    start = {"type": "start", "id": "hooked", "schedule": YEARLY, "action": WHERE}
    cancel = {"type": "cancel", "id": "hooked"}
    assert team.daemons[0].request("POST", "/api/commands", [start, cancel])[0] == 200
    until(lambda: "timer:cancelled" in [event["event"] for event in about(team.events, "hooked")])
    assert team.run({"type": "call", "name": "plain"})["state"] == "succeeded"


def test_publishing_has_history_and_events_too(team):
    service = team.service
    service.ask(service.start("published", {"every": 100, "max_runs": 12}))
    until(lambda: team.timer("published")["state"] == "done")
    fires = until(
        lambda: len(f := [f for f in service.fires() if f["id"] == "published"]) == 12 and f
    )
    runs = team.runs("published")
    assert [run["fire_id"] for run in runs] == [fire["fire_id"] for fire in fires]
    assert {(run["type"], run["state"]) for run in runs} == {("publish", "succeeded")}
    until(lambda: [e["event"] for e in about(team.events, "published")].count("task:success") == 12)
