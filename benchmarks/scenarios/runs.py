"""The `http` action, which goes through durable runs and their history."""

import json
import socket
import time

from tests.support.waiting import until

from ..http_load import Receiver
from ..ours import TIMEOUT
from ..workload import (
    MS,
    Overrun,
    check,
    collect,
    fire_rate,
    lateness_figures,
    make_timers,
    now_ms,
    store,
)

WAITING_TARGETS = 10_000


def http_burst(system, count):
    """HTTP runs due at once, until a local receiver has the last."""
    return {"runs/s": fire_rate(call_receiver(system, count))}


def http_beside_waiting(system, count):
    """As `http_burst`, while 10,000 other limit keys each have a run that waits for a retry."""
    unused = system.enter_context(socket.socket())  # Bound, and not listening.
    unused.bind(("127.0.0.1", 0))
    timers = make_timers(WAITING_TARGETS, now_ms())
    # A key gives a run a line of its own, just as a host does.
    url, retry = f"http://127.0.0.1:{unused.getsockname()[1]}/", {"delay": "1h"}
    system.action = lambda t: {"type": "http", "url": url, "retry": retry, "limit": {"key": t.id}}
    system.start(timers)
    until(lambda: count_runs(system, state="retrying") == WAITING_TARGETS, TIMEOUT)
    return http_burst(system, count)


def http_beside_slow_host(system, count):
    """As `http_lateness`, while runs wait for a silent host, each with a limit key of its own."""
    silent = system.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
    system.action = lambda timer: {"type": "http", "url": url, "limit": {"key": timer.id}}
    system.start(make_timers(count - 1, now_ms()))
    [last] = make_timers(1, now_ms())
    system.start([last])
    until(lambda: runs_of(system, last), TIMEOUT)
    figures = lateness_figures(call_receiver(system, 200, per_second=100))
    return figures | {"waiting CPU %": system.cpu_share(3)}


def replay(system, count):
    """One request publishes again all the timers that have fired, beside 20 publishes a second."""
    span = {"since": now_ms(), "topic": "lost"}
    system.action = lambda timer: {"type": "publish", "topic": "lost", "text": timer.payload()}
    system.schedule = lambda timer: {"after": 0}
    system.fill(count)
    until(lambda: time.sleep(0.5) or system.get("/stats")["timers"]["done"] == count, TIMEOUT)
    span["until"] = now_ms()
    del system.schedule
    beside = publish_beside(system, now_ms() + 1000, seconds=count // 15_000 + 1)
    time.sleep(1)
    began = time.perf_counter()
    answer = system.daemon.request("POST", "/api/replay", span)
    check(answer == (200, {"count": count, "skipped": 0}), f"the replay answered {answer}")
    figures = {"fires/s": count / (time.perf_counter() - began), "peak MB": system.peak_mb()}
    return figures | worst_lateness(system, beside)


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


def http_large(system, count):
    """HTTP runs of 900 KB due at once, beside 20 publishes a second."""
    receiver = system.enter_context(Receiver())
    aim_at(system, receiver.url, payload_size=900_000)
    large = make_timers(count, now_ms() + 60 * count * system.patience)
    for first in range(0, count, 20):
        system.start(large[first : first + 20])
    beside = publish_beside(system, large[0].due_ms, seconds=20)
    rate = fire_rate(collect(receiver, large))
    return {"runs/s": rate, "peak MB": system.peak_mb()} | worst_lateness(system, beside)


def http_retry_all(system, count):
    """One request retries all of the failed runs, beside 20 publishes a second."""
    receiver = system.enter_context(Receiver())
    receiver.status = b"404 Not Found"
    aim_at(system, receiver.url)
    system.start(make_timers(count, now_ms()))
    until(lambda: receiver.count == count and count_runs(system) == count, TIMEOUT)
    receiver.status = b"204 No Content"
    beside = publish_beside(system, now_ms() + 1000, seconds=count // 5000 + 1)
    time.sleep(1)
    began = time.perf_counter()
    answer = system.daemon.request("POST", "/api/runs/retry", {})
    answered = time.perf_counter()
    check(answer == (200, {"count": count}), f"the retry answered {answer}")
    until(lambda: receiver.count == 2 * count, TIMEOUT)
    figures = {"answer ms": 1000 * (answered - began)}
    figures["runs/s"] = count / (time.perf_counter() - began)
    return figures | worst_lateness(system, beside)


def call_receiver(system, count, per_second=None):
    receiver = system.enter_context(Receiver())
    aim_at(system, receiver.url)
    timers, _ = store(system, count, per_second)
    fires = collect(receiver, timers)
    until(lambda: all(runs_of(system, timer) for timer in timers[::100]))
    return fires


def aim_at(system, url, payload_size=200):
    system.action = lambda timer: {
        "type": "http",
        "url": url,
        "message": json.loads(timer.payload(payload_size)),
    }


def publish_beside(system, first_due_ms, seconds):
    del system.action
    timers = make_timers(20 * seconds, first_due_ms, per_second=20)
    system.start(timers)
    system.listen(burst=False)
    if now_ms() > first_due_ms:
        raise Overrun
    return timers


def worst_lateness(system, timers):
    fires = collect(system, timers)
    return {"worst late ms": max(fire.received_ns - fire.due_ns for fire in fires) / MS}


def runs_of(system, timer):
    return system.get(f"/api/timers/{timer.id}/runs")["runs"]


def count_runs(system, **filters):
    time.sleep(0.5)  # So that counting does not crowd out the work.
    return system.daemon.request("POST", "/api/runs/retry?dry_run=true", filters)[1]["count"]
