"""One run: traffic and faults until there has been enough of both, then time to settle."""

import time
from contextlib import suppress
from random import Random

from tests.support.nsq import Tap, publish
from tests.support.service import now_ms
from tests.support.waiting import until

from .checker import is_settled
from .faults import Saboteur
from .traffic import Traffic

SETTLE_TIMEOUT = 120


def run(rig, seed, faults, timers, longest, on_fault=lambda record: None):
    """Returns the record. `longest` is the longest freeze, and the furthest timer, in seconds."""
    seconds_per_fault = 1.25 + longest / 7  # With the recovery from it, roughly.
    rate = timers / (faults * seconds_per_fault)
    with Traffic(rig.nsqd.tcp_address, Random(seed), rate, int(longest * 1000)) as traffic:
        record = traffic.record
        saboteur = Saboteur(rig, traffic, Random(seed), longest)
        while len(record.faults) < faults:
            record.faults.append(saboteur.strike())
            on_fault(record)
        until(lambda: len(record.timers) >= timers, timers / rate + 60)
        traffic.stop_starting()
        until(lambda: not traffic.has_more_to_send(), longest + 60)
        # Until then a cancelled timer could still fire.
        last_due = max(timer.moved_to or timer.times[-1] for timer in record.timers)
        time.sleep(max(last_due - now_ms(), 0) / 1000)

        owed = list(record.timers)

        def settled():
            owed[:] = [timer for timer in owed if not is_settled(timer)]
            return not owed

        with suppress(TimeoutError):  # The checker counts what is missing.
            until(settled, SETTLE_TIMEOUT)
    return record


def idle_start_up_delay(rig):
    """Milliseconds from a lone daemon's being ready to its firing of a timer that is overdue."""
    address = rig.nsqd.tcp_address
    for daemon in rig.daemons:
        daemon.stop()
    with Tap(address, "idle") as tap:
        action = {"type": "publish", "topic": "idle", "text": "overdue"}
        publish(address, "scheduler", {"type": "start", "schedule": {"after": 0}, "action": action})
        rig.daemons[0].start()
        ready = now_ms()
        return tap.wait(1, 60)[0].timestamp_ns // 1_000_000 - ready
