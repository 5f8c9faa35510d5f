"""What is fuzzed: lines of bytes go through the real intake into SQLite, and are then fired.

The engine is never started, so nothing is sent anywhere: replies wait in its outbox.
"""

import asyncio
import json
import time

import msgspec
from structlog.testing import capture_logs

from nsq_scheduler.engine.engine import Engine
from nsq_scheduler.model.action import Message
from nsq_scheduler.model.timers import progress
from nsq_scheduler.model.views import export_timer
from nsq_scheduler.settings import Settings

NOW = 1_800_000_000_000
#: Of CPU for one command. Instrumented code is some ten times slower.
TOO_LONG_SECONDS = 1

_PUBLISH = {"type": "publish", "topic": "t", "message": {"a": {"b": 1.10}}, "meta_path": "a.c"}
_HTTP = {
    "type": "http",
    "url": "https://user:secret@example.com:8443/a?b=c",
    "method": "put",
    "headers": {"X-Key": "value"},
    "text": "é",
    "timeout": "PT90S",
    "retry": {"attempts": 3, "delay": "1s", "factor": 1.5, "max_delay": "1h"},
    "overlap": "queue",
    "node": {"role": "worker", "all": True},
}
_DAYS = {"roll": "previous", "weekend": ["fri"], "holidays": "DE-BY", "closed": ["2027-12-24"]}
_SCHEDULES = [
    {"after": "1h30m", "jitter": 500},
    {"at": "2027-03-28 02:30", "timezone": "europe/berlin", "business_days": True},
    {"every": "2 days", "start_at": NOW, "end_at": "8999-01-01T00:00:00+02:00", "max_runs": 2},
    {"cron": "*/5 0 22-2 LW,15W jan-mar FRI#2", "misfire": "skip", "grace": "1m"},
    {"cron": "0 9 31 * ?", "short_months": "last", "business_days": _DAYS, "misfire": "all"},
    {"cron": "@daily", "timezone": "Australia/Lord_Howe"},
]
_FOLLOW_UPS = [
    {"type": "modify", "id": 1, "schedule": {"every": 100}, "notify": None, "ref": [1e2]},
    [{"type": "pause", "id": 1, "sent_at": NOW - 5}, {"type": "RESUME", "tag": "a"}],
    {"type": "modify", "id": 1, "action": {"type": "publish", "topic": "t", "base64": "AA=="}},
    {"type": "trigger", "id": "1", "reply_to": "replies#ephemeral"},
    {"type": "cancel", "id": 1},
]
_EXTRAS = {"tags": ["a", 2], "if_exists": "keep", "restore": {"next_at": NOW, "runs": 1}}
#: Where the fuzzer begins: each is a start and a command that follows it.
SEEDS = [
    "\n".join(map(json.dumps, (start | extras, follow_up))).encode()
    for schedule in _SCHEDULES
    for action, extras in ((_PUBLISH, {}), (_HTTP, _EXTRAS))
    for start in [{"type": "start", "id": 1, "schedule": schedule, "action": action}]
    for follow_up in _FOLLOW_UPS
]
_MASKED = {"type": "modify", "id": 1, "action": _HTTP | {"headers": {"X-Key": "***"}}}
SEEDS.append(SEEDS[-1].split(b"\n")[0] + b"\n" + json.dumps(_MASKED).encode())


class Target:
    def __init__(self, directory):
        self._engine = Engine(Settings(sql_url=f"sqlite:///{directory}/fuzz.db"))
        self._runner = asyncio.Runner()
        self._runner.run(self._engine.store.open())

    def close(self):
        self._runner.run(self._engine.store.close())
        self._runner.close()

    def feed(self, data):
        """Raises if the scheduler meets a bug, or is slow. Returns the status of each command."""
        with capture_logs() as lines:
            statuses = self._runner.run(self._feed(data))
        assert not [line for line in lines if line["event"] == "unexpected error"]
        return statuses

    async def _feed(self, data):
        intake, store = self._engine.intake, self._engine.store
        await store.transact(_empty)
        handled = []
        for number, line in enumerate(data.split(b"\n")):
            began = time.process_time()
            requests = list(intake.parse(line, (NOW + number) * 1_000_000, b"%d" % number))
            for request in requests:
                request.wants_timer = True
            await intake.apply(requests)
            msgspec.json.encode([request.reply() for request in requests])
            assert time.process_time() - began < TOO_LONG_SECONDS * max(len(requests), 1)
            handled += requests
        ids = [request.id for request in handled if request.id]
        for row in (await store.transact(lambda session: session.timers.read(ids))).values():
            assert "cannot be read" not in row.timer.progress.error
            _fire(row.timer, self._engine.catalog)
        return [request.status for request in handled]


async def _empty(session):
    tables = session.sql.tables
    for table in tables.metadata.tables.values():
        but_the_gate = " WHERE length(tag) > 0" if table is tables.tag_orders else ""
        await session.sql.post(f"DELETE FROM {table.name}{but_the_gate}")


def _fire(timer, catalog):
    if timer.live:
        msgspec.json.encode(export_timer(timer))
        if (due := progress.wakes_at(timer)) is not None:
            assert abs(due) < 2**63
            action, late = catalog.read(timer.action), max(due, NOW) + 86_400_000
            for fire in progress.take_due(timer, late, late, 3):
                assert fire.due_at <= late
                if isinstance(action, Message):
                    assert action.body(fire)
