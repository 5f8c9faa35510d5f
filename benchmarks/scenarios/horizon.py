"""What it costs to wait for nsqd's word before firing."""

import math
import time

from tests.support.daemon import Daemon
from tests.support.servers import Nsqd
from tests.support.waiting import until

from ..ours import CHANNEL, TOPIC
from ..workload import (
    MS,
    Overrun,
    check,
    collect,
    distant_timers,
    lateness_figures,
    now_ms,
    store,
)

LOAD_SHARE = 0.8
TICK_MS = 10


def one_daemon(system, count):
    """Lateness and the daemon's CPU at 200 timers a second, and its CPU when idle."""
    timers, _ = store(system, count, per_second=200)
    time.sleep(max(timers[0].due_ms - now_ms(), 0) / 1000)
    firing = system.cpu_share((timers[-1].due_ms - timers[0].due_ms) / 1000)
    figures = lateness_figures(collect(system, timers))
    return figures | {"% of a core firing": firing, "% of a core idle": system.cpu_share(15)}


def three_daemons(system, count):
    """The same with three daemons. The CPU is that of one."""
    for _ in range(2):
        system.enter_context(Daemon(system.directory, **system.environment))
    return one_daemon(system, count)


def twenty_nsqd(system, count):
    """The same with one daemon that reads from 20 nsqd."""
    nsqds = [system.nsqd, *(system.enter_context(Nsqd(system.directory)) for _ in range(19))]
    system.daemon.stop()
    for name in system.nsqd.settings:
        system.daemon.environment[name] = ",".join(nsqd.settings[name] for nsqd in nsqds)
    system.daemon.start()
    return one_daemon(system, count)


def backlog(system, count):
    """Timers that fall due behind a backlog, while starts go on arriving at 80% of capacity."""
    capacity = count / system.start(distant_timers(count))
    seconds = math.ceil(2 * count / (capacity * (1 - LOAD_SHARE)))  # Twice what draining takes.
    per_tick = int(capacity * LOAD_SHARE * TICK_MS / 1000)

    def starts(number):
        return system.encode(list(map(system.start_command, distant_timers(number))))

    waiting = starts(count)
    ticks = [starts(per_tick) for _ in range(seconds * 1000 // TICK_MS)]
    system.store_overhead += count / 20_000
    timers, _ = store(system, seconds * 20, per_second=20)
    begins_ms, channel = timers[0].due_ms, f"topic={TOPIC}&channel={CHANNEL}"
    system.nsqd.request("POST", f"/channel/pause?{channel}")
    system.publish(*waiting)
    if now_ms() > begins_ms - 200:
        raise Overrun
    until(lambda: now_ms() >= begins_ms, 600)
    system.nsqd.request("POST", f"/channel/unpause?{channel}")

    drained_ms = None
    for number, encoded in enumerate(ticks):
        time.sleep(max(0, (begins_ms + number * TICK_MS) / 1000 - time.time()))
        system.publish(*encoded)
        is_time_to_look = drained_ms is None and number % 10 == 0
        if is_time_to_look and not system.nsqd.channel(TOPIC, CHANNEL)["backend_depth"]:
            drained_ms = now_ms()
    check(now_ms() < begins_ms + seconds * 1000 + 250, "the sender could not keep the rate")
    check(drained_ms, "the backlog did not drain while the load lasted")
    fires = collect(system, timers)
    resumed_ms = min(fire.received_ns for fire in fires) / MS
    later = [fire for fire in fires if fire.due_ns / MS > resumed_ms]
    return {
        "load/s": per_tick * 1000 / TICK_MS,
        "backlog drained, s": (drained_ms - begins_ms) / 1000,
        "firing resumed, s": (resumed_ms - begins_ms) / 1000,
    } | lateness_figures(later)
