"""Work beside millions of pending timers. The size is how many are pending."""

import time

from ..workload import MS, collect, lateness_figures, now_ms, store
from .bus import burst, lateness, stream


def mixed(system, count):
    """5,000 starts and 5,000 fires a second together, for 20 s."""
    system.fill(count)
    fires = stream(system, 5000 * 25, per_second=5000, ahead_ms=5000)
    last_start_ns = max(fire.due_ns for fire in fires) - 5000 * MS
    together = [fire for fire in fires if fire.due_ns <= last_start_ns]
    return lateness_figures(together) | {"peak MB": system.peak_mb()}


def pages(system, count):
    """The slowest answer to each kind of read, asked in turn while 200 timers a second fire."""
    system.tagged = True
    system.fill(count)
    first = system.get("/api/timers?limit=50")
    sample = first["timers"][0]["id"]
    paths = {
        "first page": "/api/timers",
        "next page": f"/api/timers?limit=50&cursor={first['cursor']}",
        "common state": "/api/timers?state=scheduled",
        "rare state": "/api/timers?state=paused",
        "common tag": "/api/timers?tag=everyone",
        "rare tag": f"/api/timers?tag=customer-{sample[:4]}",
        "tag and state": "/api/timers?tag=everyone&state=failed",
        "prefix": "/api/timers?prefix=abc",
        "one timer": f"/api/timers/{sample}",
        "failed runs": "/api/runs?state=failed",
        "stats": "/stats",
    }
    slowest = dict.fromkeys(paths, 0)
    system.store_overhead = 3 + count / 200_000  # Checking the count reads the whole table.
    timers, _ = store(system, 2000, per_second=200)
    while now_ms() < timers[-1].due_ms:
        for name, path in paths.items():
            began = time.perf_counter()
            system.get(path)
            slowest[name] = max(slowest[name], time.perf_counter() - began)
            time.sleep(0.05)
    figures = {f"{name} ms": seconds * 1000 for name, seconds in slowest.items()}
    return figures | lateness_figures(collect(system, timers))


def pending(system, count):
    """Start-up until ready, lateness at 200 a second, and a burst of 100,000."""
    system.fill(count)
    filling_mb = system.peak_mb()
    system.daemon.stop()
    began = time.perf_counter()
    system.daemon.start()
    figures = {"start-up ms": (time.perf_counter() - began) * 1000}
    # An overrun would mean filling again, so leave plenty of time.
    system.store_overhead, system.store_rate = 3 + count / 200_000, 4000
    figures |= lateness(system, 2000) | burst(system, min(count, 100_000))
    return figures | {"peak MB": max(filling_mb, system.peak_mb())}
