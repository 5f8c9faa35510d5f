"""A service that uses the scheduler over the bus, as tests of the whole daemon do."""

import json
import time
import uuid
from contextlib import ExitStack

from .daemon import Daemon
from .nsq import Tap, mpub
from .stores import make_tables
from .waiting import until


def now_ms():
    return time.time_ns() // 1_000_000


class Service:
    """Sends commands, collects what fires, and starts daemons that share one store and topic."""

    #: False leaves a new store's migrations to its first daemon.
    makes_tables = True

    def __init__(self, directory, nsqd, sql_url, topic):
        self.nsqd = nsqd
        self.topic = topic
        self.settings = {
            "SQL_URL": sql_url,
            **nsqd.settings,
            "SCHEDULER_TOPIC": topic,
        }
        self._sql_url = sql_url
        self._directory = directory
        self._cleanup = ExitStack()
        self.fired = self.tap(f"{topic}.out")
        self._replies = self.tap(f"{topic}.replies")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def keep(self, resource):
        """Enter a context that lasts as long as the service and its daemons."""
        return self._cleanup.enter_context(resource)

    def tap(self, topic):
        return self.keep(Tap(self.nsqd.tcp_address, topic))

    def daemon(self, *arguments, wait=True, **settings):
        daemon = Daemon(self._directory, *arguments, **self.settings | settings)
        if self.makes_tables and "check" not in arguments and "SQL_TABLE" not in daemon.environment:
            self.makes_tables = False
            make_tables(self._sql_url)
        self._cleanup.callback(self._finish, daemon)
        return daemon.start(wait)

    def start(self, timer_id, schedule, **fields):
        """A start command whose timer publishes the facts of each fire: see `fires`."""
        action = {"type": "publish", "topic": f"{self.topic}.out", "message": {}, "meta_path": "m"}
        return {"type": "start", "id": timer_id, "schedule": schedule, "action": action} | fields

    def send(self, *commands):
        """One message for each, without waiting for the daemon."""
        mpub(self.nsqd.tcp_address, self.topic, commands)

    def ask(self, *commands, timeout=30):
        """Send the commands as one array, and return their replies."""
        seen, ref = len(self._replies.messages), uuid.uuid4().hex
        reply_to = f"{self.topic}.replies"
        self.send([{**c, "reply_to": reply_to, "ref": [ref, n]} for n, c in enumerate(commands)])

        def replies():
            bodies = map(json.loads, self._replies.bodies[seen:])
            mine = {body["ref"][1]: body for body in bodies if body["ref"][0] == ref}
            return len(mine) == len(commands) and [mine[n] for n in sorted(mine)]

        return until(replies, timeout)

    def statuses(self, *commands):
        return [reply["status"] for reply in self.ask(*commands)]

    def fires(self, count=0, timeout=30):
        """The facts of all fires so far, once there are `count`."""
        return [message.json()["m"] for message in self.fired.wait(count, timeout)]

    def fired_by(self, time_ms, timeout=30):
        """All fires due by then. A later timer of our own proves that none is still to come."""
        marker = f"marker-{uuid.uuid4().hex}"
        self.send(self.start(marker, {"at": max(time_ms, now_ms()) + 1}))
        until(lambda: any(marker.encode() in body for body in self.fired.bodies), timeout)
        return [fire for fire in self.fires() if not fire["id"].startswith("marker-")]

    def _finish(self, daemon):
        daemon.kill()
        print(daemon.log[-4000:])
        assert "unexpected error" not in daemon.log
