"""Limits across three daemons."""

import threading
import time
from itertools import pairwise

import pytest

from nsq_scheduler.client import Batch, after, http
from nsq_scheduler.model.limit import Limit, Limiter
from nsq_scheduler.schedules import parse_time
from tests.support.waiting import until

from .receiver import Quota, Receiver
from .team import NOW, Team

RATE = 40


def starts(count, action, tag):
    start = {"type": "start", "schedule": NOW, "action": action, "tags": [tag]}
    return [start | {"id": f"{tag}-{number}"} for number in range(count)]


def all_runs(team, query):
    return team.get(f"/api/runs?limit=1000&{query}")["runs"]


def assert_within_rate(runs):
    """By the times that the nodes gave their attempts, which a busy machine does not blur."""
    times = sorted(parse_time(run["started_at"]) for run in runs)
    assert min(b - a for a, b in pairwise(times)) >= 1000 / RATE


def test_limits_hold_across_nodes_through_a_death_and_a_retry_storm(server_service, receiver):
    settings = {"RUN_LEASE": "1s", "HTTP_ALLOW": "127.0.0.1", "wait": False}
    daemons = [server_service.daemon(NODE_NAME=name, **settings) for name in "abc"]
    for daemon in daemons:
        daemon.wait_ready()
    team = Team(server_service, *daemons)

    # Concurrency, while each node is handed its share.
    slots, most = threading.Semaphore(2), {"concurrency": 2, "key": "narrow"}

    def narrow(request):
        if not slots.acquire(blocking=False):
            return 409
        time.sleep(0.02)
        slots.release()
        return 200

    commands = starts(30, receiver.endpoint(narrow).action(limit=most), "narrow")
    for number, daemon in enumerate(daemons):
        assert daemon.request("POST", "/api/commands", commands[number::3])[0] == 200
    until(lambda: len(all_runs(team, "tag=narrow&state=succeeded")) == 30, 60)

    # An outage fails them all. The retry of all at once keeps to the rate while a node dies.
    status = 404
    partner = receiver.endpoint(lambda request: status)
    server_service.ask(*starts(100, partner.action(), "storm"))
    until(lambda: len(all_runs(team, "tag=storm&state=failed")) == 100, 60)
    status, limited = 200, partner.action(limit={"rate": f"{RATE}/s"})
    server_service.ask(
        *[{"type": "modify", "id": f"storm-{n}", "action": limited} for n in range(100)]
    )
    began = time.time()
    assert daemons[0].request("POST", "/api/runs/retry", {"tag": "storm"}) == (200, {"count": 100})
    partner.wait(120)
    daemons[0].kill()
    until(lambda: len(all_runs(team, "tag=storm&state=succeeded")) == 100, 60)
    assert_within_rate(all_runs(team, "tag=storm"))
    for number, request in enumerate(partner.requests[100:]):
        assert request.at >= began + number / RATE - 0.01

    # A throttled partner delays no other, and a cancel stops all that waits for it.
    server_service.ask(*starts(300, partner.action(limit={"rate": "1/h", "key": "slow"}), "slow"))
    with Receiver() as other:
        assert team.run(other.endpoint().action())["state"] == "succeeded"
    until(lambda: all_runs(team, "tag=slow&state=succeeded"), 30)
    assert server_service.statuses({"type": "cancel", "tag": "slow"}) == ["applied"]
    until(lambda: len(all_runs(team, "tag=slow&state=cancelled")) == 299, 60)


def test_with_no_limit_a_429_slows_the_rest(scheduler, receiver):
    endpoint, batch = receiver.endpoint(quota := Quota(100)), Batch()
    for _ in range(200):
        batch.start(None, after("0s"), http(endpoint.url))
    scheduler.client.send(batch)
    until(lambda: len(quota.accepted) == 200, 60)
    assert len(endpoint.requests) < 200 + 64 + 20


@pytest.mark.parametrize(
    "rate", ["5/s", " 5 / second", "5 per sec", "300/min", "50/10s", "0.5/100ms", "2.5/.5s"]
)
def test_a_rate_as_people_write_it(rate):
    assert Limit(rate=rate).spacing_us == 204_000


@pytest.mark.parametrize("spacing_us", [100, 7_000, 204_000])
def test_a_limiter_spaces_starts_evenly_and_wastes_no_time(spacing_us):
    limiter, now, times = Limiter(), 10**6, []
    while len(times) < 2000:
        times += [limiter.admit(spacing_us, now) for _ in range(limiter.room(spacing_us, 0, now))]
        assert limiter.room(spacing_us, 0, now) == 0
        now = limiter.opens_at(spacing_us)
    assert times == [10**6 + number * spacing_us // 1000 for number in range(len(times))]
