"""Common commands are read without the models, which must have come to the same result."""

import json
import random

import msgspec

from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.commands.common import CommonCommand
from nsq_scheduler.model.commands.parser import Parser
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.settings import Settings

NOW = 1_800_000_000_000
PUBLISH = {"type": "publish", "topic": "t", "message": {"a": "é"}}
DEEP = json.loads("[" * 99 + "]" * 99)
#: The first value of each is the usual one, and ... leaves the field out.
VALUES = {
    "type": ["start", "start", "modify", "modify", "cancel", "pause", "resume", "Start", "trigger"],
    "id": ["a", "é" * 200, "a" * 201, "", 7, None, ...],
    "schedule": [
        *({"after": each} for each in ("1h", 5, 0, "0s", 1.5, True, "", None, -1, 221845392000000)),
        *({"at": each} for each in (NOW, NOW + 0.5, 5, 0, "2027-03-04T09:00Z", "2027-03-04", [])),
        *({"after": "1h", "at": each} for each in (NOW, "", None, "0001-01-01T00:00:00Z")),
        *({"every": "1h"}, {"after": 0, "cron": ""}, {"after": "1h", "jitter": 5}, {}, None, ...),
    ],
    "action": [
        PUBLISH,
        *(PUBLISH | each for each in ({"meta_path": "m"}, {"meta_path": "a.b"}, {"topic": " "})),
        *(PUBLISH | {"message": each} for each in (DEEP, DEEP[0], None, "x" * 600)),
        {"type": "http", "url": "https://example.com", "headers": {"Key": "***"}},
        {"type": "", "topic": ""},
        *({}, None, "publish", ..., ...),
    ],
    "tags": [..., ["a"], ["a", "b", "a"], [], [""], [1], ["a"] * 33, "a", None],
    "sent_at": [..., NOW - 5, NOW + 5, 0, "", "2027-01-01T00:00:00Z", "0001-01-01T00:00:00Z", None],
    "reply_to": [..., "replies", "r#ephemeral", "", "no good", "r\n", "r" * 65, None],
    "ref": [..., 1, {"a": [1]}, None, [[DEEP]]],
    "by": [..., "ada", "", "a" * 201, 1, None],
    "reason": [..., "why", "", None],
    "traceparent": [..., f"00-{'1' * 32}-{'2' * 16}-01", "00-bad", "", 1, {"a": 1}, None],
    "tracestate": [..., "a=1, b=2", "no good", "", [], None],
}


def meaning(request):
    parts = [request.error and request.error.shown(), request.id, request.stamp, request.plain]
    if request.error or request.command.type == "trigger":
        return parts
    reply = json.loads(msgspec.json.encode(request.reply()))
    instruction = request.instruction(request.stamp, request.action)
    return [*parts, reply, instruction, request.tags, request.wants_timer, request.command.reply_to]


def test_both_ways_of_reading_agree():
    catalog, chance, common = Catalog(load_plugins("actions")), random.Random(1), 0
    usual, by_models = Parser(catalog, Settings()), Parser(catalog, Settings())
    by_models._common = lambda *_: None
    for _ in range(12_000):
        fields = {n: chance.choice(v) if chance.random() < 0.3 else v[0] for n, v in VALUES.items()}
        if fields["type"] in ("cancel", "pause", "resume") and chance.random() < 0.8:
            fields |= {"schedule": ..., "action": ...}
        command = {name: value for name, value in fields.items() if value is not ...}
        text = json.dumps(command, ensure_ascii=False).encode()
        body = chance.choice([text, b"[%b, %b]" % (text, text)])
        *_, request = usual.parse(body, NOW * 10**6, b"")
        *_, expected = by_models.parse(body, NOW * 10**6, b"")
        assert (request.text, meaning(request)) == (text, meaning(expected))
        common += isinstance(request.command, CommonCommand)
    assert common > 2000
