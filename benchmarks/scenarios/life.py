"""A one-shot from its start until it is forgotten."""

import time
from datetime import UTC, datetime

from ..workload import collect, distant_timers, fire_rate, store


def life(system, count):
    """Starts in arrays of 100, a burst of those timers, and their purge, one after the other."""
    system.array_size = 100
    return _whole_life(system, count)


def life_singly(system, count):
    """The same, with one start to a message."""
    return _whole_life(system, count)


def lifelike(system, count):
    """As life, with times as text that all differ, UTF-8 payloads, `meta_path`, `by`, 8 topics."""
    system.array_size = 100
    make_lifelike(system)
    return _whole_life(system, count, per_second=2 * count)


def make_lifelike(system):
    system.schedule, system.payload_size = _own_time, None
    system.meta_path, system.by = "timer", "checkout"
    system.topics = [f"fires-{number}" for number in range(8)]


def distinct(system, count):
    """Starts in arrays of 100, each with a time and a URL of its own."""
    system.array_size = 100
    system.schedule = _own_time
    system.action = lambda timer: {
        "type": "http",
        "url": f"http://127.0.0.1/orders/{timer.id}",
        "message": {"id": timer.id},
    }
    return {"starts/s": count / system.start(distant_timers(count))}


def _own_time(timer):
    """As text, a fraction of a millisecond before the due time, which it is rounded up to."""
    micros = timer.due_ms * 1000 - int(timer.id[:4], 16) % 1000
    second = datetime.fromtimestamp(micros // 10**6, UTC).replace(microsecond=micros % 10**6)
    return {"at": second.isoformat()}


def _whole_life(system, count, per_second=None):
    used = [system.cpu_seconds()]
    timers, starting = store(system, count, per_second, burst=True)
    time.sleep(max(0, timers[0].due_ms / 1000 - time.time() - 0.1))
    used.append(system.cpu_seconds())
    firing = count / fire_rate(collect(system, timers))
    used.append(system.cpu_seconds())
    figures = {"starts/s": count / starting, "fires/s": count / firing}
    if disk_bytes := system.disk_bytes():
        figures["bytes a timer"] = disk_bytes / count
    purging, purge_cpu = system.purge()
    if purging:
        figures["purges/s"] = count / purging
    for part in purge_cpu:
        start, fire = (used[n + 1][part] - used[n][part] for n in (0, 1))
        for phase, seconds in {"start": start, "fire": fire, "purge": purge_cpu[part]}.items():
            figures[f"{part} µs, {phase}"] = seconds * 1e6 / count
    return {"lives/s": count / (starting + firing + purging)} | figures
