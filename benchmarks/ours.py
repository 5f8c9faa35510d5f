"""nsq-scheduler, driven from outside as a service would drive it."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from typing import ClassVar

from tests.support.daemon import Daemon
from tests.support.nsq import Publisher, Tap, encode_mpubs
from tests.support.proxy import Proxy
from tests.support.servers import Nsqd
from tests.support.waiting import until

from .subscribers import Subscribers
from .system import System
from .workload import MS, Fire, check, distant_timers

TOPIC, CHANNEL = "scheduler", "nsq_scheduler"
TIMEOUT = 600


class Default(System):
    name = "default"
    title = "nsq-scheduler"
    includes = (
        "nsq-scheduler, as one process. Commands enter and fires leave"
        " through an nsqd at its defaults. A start counts once it is validated, committed to"
        " the database and acknowledged; a fire, once a subscriber has it."
    )
    store_rate = 25_000
    settings: ClassVar = {}

    # A scenario may change these, and replace `schedule` and `action`.
    array_size = 1
    topics = ("fires",)
    tagged = False
    meta_path = None
    reply_to = None
    by = None

    def open(self):
        self.nsqd = self.enter_context(Nsqd(self.directory))
        self.publisher = self.enter_context(Publisher(self.nsqd.tcp_address))
        self.environment = {
            "SQL_URL": self._open_database(),
            **self.nsqd.settings,
            "HTTP_ALLOW": "127.0.0.1",
            **self.settings,
        }
        self.daemon = self.enter_context(Daemon(self.directory, **self.environment))
        self.push(self._show_log)
        self._subscribers = None
        self._started = 0
        self._published = 0

    def _open_database(self):
        if self.database == "sqlite":
            return f"sqlite:///{self.directory}/timers.db"
        self.server = self.open_server(self.server_kind)
        if self.database == "distant":
            proxy = self.enter_context(Proxy(self.server.port, delay=0.0005))
            return self.server.url("scheduler").replace(f":{self.server.port}", f":{proxy.port}")
        return self.server.url("scheduler")

    def _show_log(self, kind, error, traceback):
        if error:
            error.add_note(f"The daemon's log ends:\n{self.daemon.log[-2000:]}")

    def schedule(self, timer):
        return {"at": timer.due_ms}

    def action(self, timer):
        message = json.loads(timer.payload(self.payload_size))
        action = {"type": "publish", "topic": self._topic(timer), "message": message}
        return action | ({"meta_path": self.meta_path} if self.meta_path else {})

    def _topic(self, timer):
        return self.topics[int(timer.id, 16) % len(self.topics)]

    def definition(self, timer):
        """A start command without its type and id."""
        fields = {"schedule": self.schedule(timer), "action": self.action(timer)}
        if self.tagged:
            fields["tags"] = ["everyone", f"customer-{timer.id[:4]}"]
        if self.reply_to:
            fields["reply_to"] = self.reply_to
        if self.by:
            fields["by"] = self.by
        return fields

    def start_command(self, timer):
        return {"type": "start", "id": timer.id, **self.definition(timer)}

    def encode(self, commands):
        """The bytes for nsqd and the number of messages in them, to make before timing starts."""
        if (size := self.array_size) > 1:
            commands = [commands[at : at + size] for at in range(0, len(commands), size)]
        return list(encode_mpubs(TOPIC, map(compact, commands))), len(commands)

    def publish(self, mpubs, message_count):
        for mpub in mpubs:
            self.publisher.call(mpub)
        self._published += message_count

    def apply(self, commands):
        """Seconds from the first publish until all are acknowledged, which follows the commit."""
        encoded = self.encode(commands)
        began = time.perf_counter()
        self.publish(*encoded)
        while left := self._unfinished():
            # To ask takes CPU from the daemon, so it asks seldom until the end is near.
            spent = time.perf_counter() - began
            check(self.daemon.running and spent < TIMEOUT, "the daemon exited, or is stuck")
            time.sleep(min(max(spent * left / max(encoded[1] - left, 1) / 2, 0.003), 0.1))
        seconds = time.perf_counter() - began
        rejected = self.topic_stats(f"{TOPIC}.rejected")
        check(not any(topic["message_count"] for topic in rejected), "commands were rejected")
        return seconds

    def _unfinished(self):
        """How many of the published messages the daemon has yet to acknowledge."""
        return self._published - sum(
            c["message_count"] - c["depth"] - c["in_flight_count"] - c["deferred_count"]
            for topic in self.topic_stats(TOPIC)
            for c in topic["channels"]
            if c["channel_name"] == CHANNEL
        )

    def topic_stats(self, topic):
        query = f"format=json&topic={topic}&include_mem=false&include_clients=false"
        return self.nsqd.request("GET", f"/stats?{query}")["topics"] or []

    def start(self, timers):
        seconds = self.apply([self.start_command(timer) for timer in timers])
        self.expect_stored(len(timers))
        return seconds

    def fill(self, count):
        """Store many distant timers, as fast as may be and in little memory."""
        usual, self.array_size = self.array_size, 100
        for done in range(0, count, 100_000):
            timers = distant_timers(min(100_000, count - done))
            self.apply([self.start_command(timer) for timer in timers])
        self.array_size = usual
        self.expect_stored(count)

    def expect_stored(self, more):
        self._started += more
        sql = "SELECT COUNT(*) FROM scheduler"
        if self.database == "sqlite":
            with closing(sqlite3.connect(self.directory / "timers.db")) as connection:
                [(stored,)] = connection.execute(sql)
        else:
            [(stored,)] = self.server.query(sql, database="scheduler")
        check(stored == self._started, f"{stored} of {self._started} timers are stored")

    def listen(self, burst):
        if self._subscribers:
            self._subscribers.close()
        self._subscribers = Subscribers(self.nsqd.tcp_address, self.topics, buffered=burst)
        self.callback(self._subscribers.close)

    def tap(self, topic, buffered):
        return self.enter_context(Tap(self.nsqd.tcp_address, topic, buffered=buffered))

    def fires(self, timers):
        until(lambda: len(self._subscribers.arrivals) >= len(timers), TIMEOUT)
        return as_fires(timers, list(self._subscribers.arrivals.values()))

    def get(self, path):
        status, answer = self.daemon.request("GET", path)
        check(status == 200, f"GET {path} gave {status}: {answer}")
        return answer

    def purge(self):
        self.daemon.stop()
        time.sleep(1)
        before = cpu_seconds(self.server)
        self.daemon.environment["KEEP_FINISHED"] = "1s"
        self.daemon.start(wait=False)
        connected = until(lambda: self._connections()[1:], TIMEOUT)[0]
        starting_up = cpu_seconds(self.daemon)
        with self.server.connect("scheduler") as connection, connection.cursor() as cursor:
            while True:
                cursor.execute("SELECT SUM(done) FROM scheduler_counts")
                if not cursor.fetchone()[0]:
                    break
                time.sleep(0.01)
        seconds = time.time() - datetime.fromisoformat(connected["timestamp"]).timestamp()
        used = {
            "daemon": cpu_seconds(self.daemon) - starting_up,
            "database": cpu_seconds(self.server) - before,
        }
        self.expect_stored(-self._started)
        return seconds, used

    def _connections(self):
        lines = self.daemon.log.splitlines()
        return [json.loads(line) for line in lines if "database connected" in line]

    def disk_bytes(self):
        if self.server_kind == "postgresql":
            sizes = "SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            return int(self.server.query(sizes, database="scheduler")[0][0])
        with self.server.connect("scheduler") as connection, connection.cursor() as cursor:
            cursor.execute("SHOW TABLES")
            cursor.execute(f"ANALYZE TABLE {', '.join(name for (name,) in cursor.fetchall())}")
            cursor.execute(
                "SELECT SUM(data_length + index_length) FROM information_schema.tables"
                " WHERE table_schema = 'scheduler'"
            )
            return int(cursor.fetchone()[0])

    def cpu_seconds(self):
        return {"daemon": cpu_seconds(self.daemon), "database": cpu_seconds(self.server)}

    def cpu_share(self, seconds):
        """The percentage of a core that the daemon uses from now, for that long."""
        before = cpu_seconds(self.daemon)
        time.sleep(seconds)
        return (cpu_seconds(self.daemon) - before) / seconds * 100

    def peak_mb(self):
        return self.daemon.rss(peak=True) / 1e6


def cpu_seconds(server):
    """0 for a server that is not our child."""
    return server.cpu_seconds() if hasattr(server, "process") else 0


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def as_fires(timers, arrivals):
    """Match each (time, payload) with its timer."""
    due_ms = dict(timers)
    ids = [json.loads(payload)["id"] for _, payload in arrivals]
    return [Fire(id, due_ms[id] * MS, at) for id, (at, _) in zip(ids, arrivals, strict=True)]
