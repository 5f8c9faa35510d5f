"""Commands as Go writes them from one struct, without `omitempty`."""

import json

import pytest

from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.commands.parser import Parser
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.settings import Settings

PARSER = Parser(Catalog(load_plugins("actions")), Settings())
YEAR_1 = "0001-01-01T00:00:00Z"
SCHEDULE = {"after": "", "at": YEAR_1, "every": 0, "cron": "", "timezone": "", "max_runs": 0}
ACTION = {
    "type": "",
    "topic": "",
    "url": "",
    "method": "",
    "name": "",
    "args": None,
    "message": None,
    "text": "",
    "base64": "",
    "meta_path": "",
    "headers": None,
    "timeout": 0,
    "overlap": "",
    "node": {"role": "", "all": False},
    "retry": {"attempts": 0, "delay": "0s", "factor": 0, "max_delay": 0},
}
COMMAND = {
    "id": "",
    "tag": "",
    "schedule": SCHEDULE,
    "action": ACTION,
    "tags": None,
    "paused": False,
    "if_exists": "",
    "notify": "",
    "note": "",
    "restore": {"next_at": YEAR_1, "runs": 0},
    "sent_at": YEAR_1,
    "from": YEAR_1,
    "to": YEAR_1,
    "reply_to": "",
    "by": "",
    "reason": "",
    "if_version": "",
}
PUBLISH = {"type": "publish", "topic": "orders", "message": {"n": 0}}
HTTP = {"type": "http", "url": "https://example.com/"}


def meaning(command):
    [request] = PARSER.parse(json.dumps(command).encode(), 1_800_000_000 * 10**9, b"")
    assert request.error is None
    if command["type"] == "trigger":
        return request.id, request.stamp, request.command.since
    meant = request.instruction(request.stamp, request.action)
    if meant.kind == "start":
        meant.paused = bool(meant.paused)
    return request.id, request.command.reply_to, meant


@pytest.mark.parametrize(
    "plain",
    [
        {"type": "cancel", "id": "a"},
        {"type": "cancel", "id": 0},
        {"type": "pause", "tag": "t"},
        {"type": "trigger", "id": "a"},
        {"type": "modify", "id": "a", "schedule": {"after": "1m"}},
        {"type": "modify", "id": "a", "action": PUBLISH},
        {"type": "modify", "id": "a", "tags": []},
        {"type": "start", "id": "a", "schedule": {"cron": "0 9 * * *"}, "action": PUBLISH},
        {"type": "start", "id": "a", "schedule": {"after": "1m"}, "action": HTTP},
        {"type": "modify", "id": "a", "action": HTTP | {"retry": {"attempts": 3}, "text": "hi"}},
        {"type": "modify", "id": "a", "action": HTTP | {"headers": {"X-Empty": ""}}},
    ],
)
def test_zero_values_mean_left_out(plain):
    padded = COMMAND | plain
    padded["schedule"] = SCHEDULE | padded["schedule"]
    padded["action"] = ACTION | padded["action"]
    padded["action"]["retry"] = ACTION["retry"] | padded["action"]["retry"]
    assert meaning(padded) == meaning(plain)


def test_zeros_that_people_write_on_purpose_keep_their_meaning():
    def modify(**parts):
        return meaning({"type": "modify", "id": "a"} | parts)[2]

    assert modify(schedule={"after": 0}).schedule.after == 0
    assert modify(paused=False).paused is False
    assert (modify(note=None).note, modify(notify=None).notify) == ("", "")
    assert '"delay":0' in modify(action=HTTP | {"retry": {"delay": 0}}).action
