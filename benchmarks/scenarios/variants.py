"""Starts and a burst, with one thing changed from the plain case."""

from ..ours import TIMEOUT
from ..workload import check, collect, fire_rate, store


def plain(system, count):
    """The case that the other variants depart from: starts, then a burst of those timers."""
    timers, seconds = store(system, count)
    return {
        "starts/s": count / seconds,
        "fires/s": fire_rate(collect(system, timers)),
        "peak MB": system.peak_mb(),
    }


def large(system, count):
    """10 KB payloads."""
    system.payload_size = 10_000
    system.store_rate = 1500
    return plain(system, count)


def topics(system, count):
    """Fires spread over 1,000 topics, with a subscriber on each."""
    system.topics = [f"fires-{number}" for number in range(1000)]
    system.listen(burst=True)  # nsqd takes seconds to create this many.
    system.store_overhead = 3
    return plain(system, count)


def tags(system, count):
    """Two tags on every timer: one that all share, and one of 65,536."""
    system.tagged = True
    return plain(system, count)


def meta(system, count):
    """`meta_path` on every timer."""
    system.meta_path = "timer"
    return plain(system, count)


def replies(system, count):
    """`reply_to` on every start, with a subscriber."""
    system.reply_to = "replies"
    tap = system.tap("replies", buffered=True)
    figures = plain(system, count)
    statuses = {reply.json()["status"] for reply in tap.wait(count, TIMEOUT)}
    check(statuses == {"applied"}, f"the replies say {statuses}")
    return figures


def sqlite(system, count):
    """SQLite in place of MariaDB."""
    return plain(system, count)


def distant(system, count):
    """MariaDB a 1 ms round trip away, behind a Python proxy on the same cores."""
    return plain(system, count)
