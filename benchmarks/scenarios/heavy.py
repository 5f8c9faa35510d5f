"""Timers of 900 KB, beside small ones that should not notice them. MariaDB only."""

import time

from tests.support.waiting import until

from ..ours import TIMEOUT
from ..workload import DAY_MS, MS, Overrun, check, collect, make_timers, now_ms

PAYLOAD_BYTES = 900_000
#: Small timers fall due at this rate, for this long, from when the large ones' work begins.
SMALL_PER_SECOND, SMALL_SECONDS = 10, 20


def heavy_burst(system, count):
    """900 KB timers, all due at once."""
    due_ms = now_ms() + (5000 + count * 60) * system.patience
    _store(system, count, due_ms)
    return _beside_small_timers(system, count, due_ms, "heavy", lambda: None)


def heavy_pauses(system, count):
    """A pause with `reply_to` for each of many 900 KB timers. Each reply shows its timer."""
    _store(system, count, now_ms() + DAY_MS)
    pauses = [{"type": "pause", "id": f"heavy-{n}", "reply_to": "replies"} for n in range(count)]
    encoded = system.encode(pauses)
    return _beside_small_timers(
        system, count, now_ms() + 3000, "replies", lambda: system.publish(*encoded)
    )


def _store(system, count, due_ms):
    action = {"type": "publish", "topic": "heavy", "text": "x" * PAYLOAD_BYTES}
    start = {"type": "start", "schedule": {"at": due_ms}, "action": action}
    for first in range(0, count, 100):
        system.apply([start | {"id": f"heavy-{n}"} for n in range(first, min(first + 100, count))])


def _beside_small_timers(system, count, begins_ms, topic, begin):
    def sent_by_database():
        return int(system.server.query("SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1])

    def pages_read():
        query = "SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_read_requests'"
        return int(system.server.query(query)[0][1])

    def published():
        return sum(each["message_count"] for each in system.topic_stats(topic))

    small = make_timers(SMALL_PER_SECOND * SMALL_SECONDS, begins_ms + 1, SMALL_PER_SECOND)
    system.apply([system.start_command(timer) for timer in small])
    system.listen(burst=False)
    if now_ms() > begins_ms:
        raise Overrun
    time.sleep((begins_ms - 100 - now_ms()) / 1000)
    sent, pages = sent_by_database(), pages_read()
    begin()
    until(lambda: time.sleep(0.1) or published() >= count, TIMEOUT)
    seconds = (now_ms() - begins_ms) / 1000
    sent, pages = sent_by_database() - sent, pages_read() - pages
    fires = collect(system, small)
    check(published() == count, f"{published()} messages for {count} timers")
    return {
        "seconds": seconds,
        "peak MB": system.peak_mb(),
        "read per byte sent": sent / (count * PAYLOAD_BYTES),
        "page bytes per byte sent": pages * 16384 / (count * PAYLOAD_BYTES),
        "most late ms": max(fire.received_ns - fire.due_ns for fire in fires) / MS,
    }
