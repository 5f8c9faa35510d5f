"""What is fuzzed: lines of bytes are parsed, merged into timers, stored, shown and fired."""

import json
import time

import msgspec

from nsq_scheduler.engine.intake.applying import _merge
from nsq_scheduler.errors import Invalid
from nsq_scheduler.model import progress, record, tag_orders
from nsq_scheduler.model.action import Message
from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.parser import Parser
from nsq_scheduler.model.timer import Timer
from nsq_scheduler.model.views import export_timer, show_timer
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.settings import Settings

NOW = 1_800_000_000_000
#: Seconds of CPU for one command. Instrumented code is some ten times slower.
TOO_LONG = 1

CATALOG = Catalog(load_plugins("actions"))
PARSER = Parser(CATALOG, Settings())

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


def feed(data):
    """Raises if the scheduler would, or if it is slow. Returns the status of each command."""
    timers, orders, statuses = {}, {}, []
    for number, line in enumerate(data.split(b"\n")):
        began = time.process_time()
        for request in PARSER.parse(line, (NOW + number) * 1_000_000, b"%d" % number):
            try:
                if request.error is None:
                    _apply(request, timers, orders)
            except Invalid as error:
                request.status, request.error = "rejected", error
            msgspec.json.encode(request.reply())
            statuses.append(request.status)
            assert time.process_time() - began < TOO_LONG
            began = time.process_time()
    for timer in timers.values():
        _fire(timer)
    return statuses


def _apply(request, timers, orders):
    command = request.command
    if not request.id:
        order = request.instruction(request.stamp, None)
        request.status = tag_orders.add(orders.setdefault(request.tag, []), order)
        return
    timer = timers.get(request.id) or Timer(request.id)
    request.status = _merge(timer, request, getattr(command, "action", None))
    tag_orders.obey(timer, orders)
    request.timer = show_timer(timer, CATALOG)
    timers[request.id] = record.decode(timer.id, record.encode(timer))


def _fire(timer):
    if timer.live:
        msgspec.json.encode(export_timer(timer))
        if (due := progress.wakes_at(timer)) is not None:
            assert abs(due) < 2**63
            action, late = CATALOG.read(timer.action), max(due, NOW) + 86_400_000
            for fire in progress.take_due(timer, late, late, 3):
                assert fire.due_at <= late
                if isinstance(action, Message):
                    assert action.body(fire)
