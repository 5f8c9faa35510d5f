"""Work beside millions of pending timers. The size is how many are pending."""

import json
import time

from ..workload import MS, Overrun, check, collect, lateness_figures, make_timers, now_ms, store
from .bus import burst, lateness, stream


def mixed(system, count):
    """5,000 starts and 5,000 fires a second together, for 20 s."""
    system.fill(count)
    fires = stream(system, 5000 * 25, per_second=5000, ahead_ms=5000)
    last_start_ns = max(fire.due_ns for fire in fires) - 5000 * MS
    together = [fire for fire in fires if fire.due_ns <= last_start_ns]
    return lateness_figures(together) | {"peak MB": system.peak_mb()}


def steady(system, count):
    """5,000 starts a second, half cancelled, and purging: a minute for each 100,000 pending."""
    seconds = max(20, count * 60 // 100_000)
    system.fill(count)
    system.daemon.stop()
    system.daemon.environment["KEEP_FINISHED"] = f"{seconds // 10}s"
    system.daemon.start()
    system.listen(burst=False)

    # Every 5 ms: 25 starts, due in 5 s, and cancels for half of those sent 2.5 s before.
    begins_ms = now_ms() + 2000 + seconds * 120 * system.patience
    timers = make_timers(seconds * 5000, begins_ms + 5000, per_second=5000)
    ticks = []
    for at in range(0, len(timers) + 12_500, 25):
        late = [timers[n] for n in range(at - 12_500, at - 12_475) if n >= 0 and n % 2]
        commands = [*map(system.start_command, timers[at : at + 25])]
        ticks.append(system.encode(commands + [{"type": "cancel", "id": t.id} for t in late]))
    if now_ms() > begins_ms:
        raise Overrun

    before = system.cpu_seconds()
    for number, encoded in enumerate(ticks):
        time.sleep(max(0, (begins_ms + number * 5) / 1000 - time.time()))
        system.publish(*encoded)
        if number == len(ticks) // 2:
            figures = {"MB at half time": _table_mb(system)}
    check(now_ms() < begins_ms + len(ticks) * 5 + 250, "the sender could not keep the rate")
    figures |= {"MB at the end": _table_mb(system), "peak MB": system.peak_mb()}
    for part, used in system.cpu_seconds().items():
        figures[f"{part}, % of a core"] = (used - before[part]) * 100 / seconds
    fires = sorted(collect(system, timers[::2]), key=lambda fire: fire.due_ns)
    for name, half in ("first", fires[: len(fires) // 2]), ("second", fires[len(fires) // 2 :]):
        figures[f"p99 late ms, {name} half"] = lateness_figures(half)["p99 late ms"]
    return lateness_figures(fires) | figures


def _table_mb(system):
    if system.server_kind == "postgresql":
        return system.disk_bytes() / 1e6
    # From the files, since to have this server measure its tables would hold up timers.
    return sum(file.stat().st_size for file in system.directory.glob("mariadb/scheduler/*")) / 1e6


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


def tag_cancel(system, count):
    """One cancel for a tag that all the timers have, while 200 other timers a second fire."""
    system.tagged = True
    system.fill(count)
    system.tagged = False
    cursor = system.enter_context(system.server.connect("scheduler")).cursor()
    timers, _ = store(system, 2000, per_second=200)
    time.sleep(timers[0].due_ms / 1000 - time.time())
    began = time.perf_counter()
    _, reply = system.daemon.request("POST", "/api/commands", {"type": "cancel", "tag": "everyone"})
    figures = {"reply ms": (time.perf_counter() - began) * 1000}
    check(reply["status"] == "applied", f"the reply is {reply}")
    while True:
        cursor.execute("SELECT 1 FROM scheduler_tag_orders WHERE pending > 0")
        if not cursor.fetchone():
            break
        time.sleep(0.05)
    figures["all stored, s"] = time.perf_counter() - began
    ended_ns = time.time_ns()
    meanwhile = [fire for fire in collect(system, timers) if fire.due_ns <= ended_ns]
    return figures | lateness_figures(meanwhile)


def watch(system, count):
    """The daemon over 15 s beside a watched table, once it has been through the rows."""
    watch_table(system, count, first_in_seconds=86_400)
    return {
        "first pass, CPU s": cpu_until_quiet(system),
        "% of a core": system.cpu_share(15),
        "peak MB": system.peak_mb(),
    }


def watch_past(system, count):
    """A watched table whose dates are all past: firing them, and the pass after a restart."""
    watch_table(system, count, first_in_seconds=-2 * count)
    figures = {"firing, CPU s": cpu_until_quiet(system)}
    [topic] = [each for each in system.nsqd.stats()["topics"] if each["topic_name"] == "due"]
    check(topic["message_count"] == count, f"{topic['message_count']} rows fired")
    system.daemon.stop()
    system.daemon.start()
    return figures | {"next pass, CPU s": cpu_until_quiet(system)}


def watch_table(system, count, first_in_seconds):
    for statement in (
        "CREATE DATABASE shop",
        "CREATE TABLE shop.orders (id INT PRIMARY KEY, due DATETIME, INDEX (due))",
        f"INSERT INTO shop.orders SELECT seq, UTC_TIMESTAMP() + INTERVAL {first_in_seconds} SECOND"
        f" + INTERVAL seq SECOND FROM shop.seq_1_to_{count}",
    ):
        system.server.query(statement)
    table = {"table": "orders", "key": "id", "columns": ["due"], "topic": "due", "timezone": "UTC"}
    system.daemon.stop()
    system.daemon.environment["WATCH"] = json.dumps([{"url": system.server.url("shop"), **table}])
    system.daemon.start()


def cpu_until_quiet(system):
    """The daemon's CPU seconds from now until it is idle."""
    shares = [system.cpu_share(2) for _ in range(3)]
    while shares[-1] > 5:
        shares.append(system.cpu_share(2))
    return sum(shares) * 2 / 100
