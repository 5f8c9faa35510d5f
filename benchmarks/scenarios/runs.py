"""The `http` action, which goes through durable runs and their history."""

import json
import socket

from tests.support.waiting import until

from ..http_load import Receiver
from ..ours import TIMEOUT
from ..workload import collect, fire_rate, lateness_figures, make_timers, now_ms, store


def http_burst(system, count):
    """HTTP runs due at once, until a local receiver has the last."""
    return {"runs/s": fire_rate(call_receiver(system, count))}


def http_lateness(system, count):
    """HTTP runs at 100 a second, from the due time to the receiver."""
    return lateness_figures(call_receiver(system, count, per_second=100))


def http_waiting(system, count):
    """Runs that wait for an endpoint which never answers."""
    silent = system.enter_context(socket.create_server(("127.0.0.1", 0)))
    aim_at(system, f"http://127.0.0.1:{silent.getsockname()[1]}/")
    system.start(make_timers(count - 1, now_ms()))
    # Timers fire in due order, so once this one has a run they all have.
    [last] = make_timers(1, now_ms())
    system.start([last])
    until(lambda: runs_of(system, last), TIMEOUT)
    return {"peak MB": system.peak_mb()}


def call_receiver(system, count, per_second=None):
    receiver = system.enter_context(Receiver())
    aim_at(system, receiver.url)
    timers, _ = store(system, count, per_second)
    fires = collect(receiver, timers)
    until(lambda: all(runs_of(system, timer) for timer in timers[::100]))
    return fires


def aim_at(system, url):
    system.action = lambda timer: {
        "type": "http",
        "url": url,
        "message": json.loads(timer.payload()),
    }


def runs_of(system, timer):
    return system.get(f"/api/timers/{timer.id}/runs")["runs"]
