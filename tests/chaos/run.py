"""One run: traffic and faults until there has been enough of both, then time to finish."""

import time
from contextlib import ExitStack, suppress
from random import Random

from tests.support.nsq import Tap, publish
from tests.support.service import now_ms
from tests.support.waiting import until

from .checker import is_complete
from .faults import Saboteur
from .traffic import Traffic

FINISH_TIMEOUT = 120


def run(rig, seed, faults, timers, longest, only=(), on_fault=lambda record: None):
    """Returns the record. `longest` is the longest freeze, and the furthest timer, in seconds."""
    seconds_per_fault = 1.75 + longest / 5  # With the recovery from it, roughly.
    rate = timers / (faults * seconds_per_fault)
    addresses = [nsqd.tcp_address for nsqd in rig.nsqds]
    with Traffic(addresses, Random(seed), rate, int(longest * 1000), rig.table_url) as traffic:
        record = traffic.record
        saboteur = Saboteur(rig, traffic, Random(seed), longest, only)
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

        def nothing_is_owed():
            owed[:] = [timer for timer in owed if not is_complete(timer)]
            return not owed

        with suppress(TimeoutError):  # The checker counts what is missing.
            until(nothing_is_owed, FINISH_TIMEOUT)
    return record


def idle_start_up_delay(rig):
    """Milliseconds from a lone daemon's being ready to its firing of a timer that is overdue."""
    for daemon in rig.daemons:
        daemon.stop()
    with ExitStack() as stack:
        addresses = [nsqd.tcp_address for nsqd in rig.nsqds]
        taps = [stack.enter_context(Tap(address, "idle")) for address in addresses]
        action = {"type": "publish", "topic": "idle", "text": "overdue"}
        start = {"type": "start", "schedule": {"after": 0}, "action": action}
        publish(addresses[0], "scheduler", start)
        rig.daemons[0].start()
        ready = now_ms()
        fired = until(lambda: [message for tap in taps for message in tap.messages], 60)
        return fired[0].timestamp_ns // 1_000_000 - ready
