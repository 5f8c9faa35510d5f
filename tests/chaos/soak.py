"""Runs mixed traffic through two daemons, and judges whether memory and tables stay flat."""

import statistics
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import click

from tests.support.daemon import Daemon
from tests.support.nsq import Publisher, Tap
from tests.support.servers import MariaDB, any_nsqd

TICK = 0.1
SAMPLES = 30
#: The last third of the run may be this much larger than the middle one: a factor, and a margin.
#: Rows rise and fall between purges, and a table that is never purged grows by two thirds.
MEMORY, ROWS = (1.03, 1), (1.3, 10)


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.calls += 1
        self.send_response(404 if self.path == "/fails" else 204)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def commands(tick, url):
    """A tenth of a second's traffic. Ids and tags never come back, as in most services."""
    publish = {"type": "publish", "topic": "fired", "message": {"pad": "x" * 200}}

    def start(name, schedule, action=publish, **fields):
        timer = {"id": f"{tick}-{name}", "schedule": schedule, "action": action}
        return {"type": "start", **timer, **fields}

    for n in range(20):
        yield start(f"once-{n}", {"after": 100 * n + tick % 1000})
    for n in range(5):
        yield start(f"tagged-{n}", {"after": "1h"}, tags=[f"order-{tick}"], notify="events")
        yield start(f"doomed-{n}", {"after": "1h"}, reply_to="replies")
        yield {"type": "cancel", "id": f"{tick - 20}-doomed-{n}"}
        yield start(f"call-{n}", {"after": "1s"}, {"type": "http", "url": url}, notify="events")
    yield {"type": "cancel", "tag": f"order-{tick - 20}"}
    yield start("fails", {"after": 0}, {"type": "http", "url": f"{url}/fails"})
    yield start("every", {"every": 500})
    yield start("cron", {"cron": f"* * * * * {tick % 7},0-6", "timezone": "Europe/Berlin"})
    for name in ("every", "cron"):
        yield {"type": "cancel", "id": f"{tick - 50}-{name}"}
    yield start("", {"every": "1s"}, {"type": "http", "url": url}, id=f"lasting-{tick % 10}")
    yield {"type": "strat"}


def is_flat(values, factor, margin):
    third = len(values) // 3
    middle, last = values[third:-third], values[-third:]
    return statistics.mean(last) <= statistics.mean(middle) * factor + margin


def measure(mariadb, daemons):
    sizes = {f"MiB {n}": daemon.rss() / 2**20 for n, daemon in enumerate(daemons, 1)}
    for (table,) in mariadb.query("SHOW TABLES", database="scheduler"):
        [(rows,)] = mariadb.query(f"SELECT COUNT(*) FROM {table}", database="scheduler")
        sizes[table.removeprefix("scheduler_").replace("scheduler", "timers")] = rows
    return sizes


def soak(nsqd, url, seconds, sample):
    """Returns what `sample` gave, at even intervals."""
    samples, began = [], time.monotonic()
    with Publisher(nsqd.tcp_address) as publisher:
        for tick in count():
            time.sleep(max(began + tick * TICK - time.monotonic(), 0))
            publisher.mpub("scheduler", commands(tick, url))
            if tick * TICK >= (len(samples) + 1) * seconds / SAMPLES:
                samples.append(sample())
                if len(samples) == 1:
                    _row("second", samples[0])
                _row(f"{tick * TICK:.0f}", (f"{size:,.0f}" for size in samples[-1].values()))
                if len(samples) == SAMPLES:
                    return samples


def _row(label, cells):
    print(f"{label:>7}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--minutes", default=20.0, type=click.FloatRange(1))
def main(minutes):
    seconds = minutes * 60
    with (
        tempfile.TemporaryDirectory(prefix="soak-") as directory,
        MariaDB(directory) as mariadb,
        any_nsqd(directory) as nsqd,
        ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver,
        Tap(nsqd.tcp_address, "fired", buffered=True) as fired,
    ):
        receiver.calls = 0
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        # A purge then comes between any two samples, long before the middle third.
        kept_for = f"{round(seconds * 1000 / SAMPLES)}ms"
        settings = {
            "SQL_URL": mariadb.url(),
            **nsqd.settings,
            "HTTP_ALLOW": "127.0.0.1",
            "KEEP_FINISHED": kept_for,
            "KEEP_FAILED": kept_for,
        }
        with Daemon(directory, **settings) as one, Daemon(directory, **settings) as two:
            url = f"http://127.0.0.1:{receiver.server_port}"
            samples = soak(nsqd, url, seconds, lambda: measure(mariadb, (one, two)))
            healthy = all(d.running and "Traceback" not in d.log for d in (one, two))
        receiver.shutdown()

    flat = [
        is_flat([sample[name] for sample in samples], *(MEMORY if "MiB" in name else ROWS))
        for name in samples[0]
    ]
    _row("", ("flat" if each else "GROWS" for each in flat))
    print(f"\n{len(fired.messages):,} messages published, {receiver.calls:,} HTTP runs")
    passed = all(flat) and healthy and fired.messages and receiver.calls
    print("PASSED" if passed else "FAILED" if healthy else "FAILED: a daemon crashed or raised")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
