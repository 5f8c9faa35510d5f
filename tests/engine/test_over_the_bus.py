"""The daemon as a service on the bus sees it, in real time."""

import base64
import json
import re
from pathlib import Path

from nsq_scheduler.schedules import parse_time
from tests.support.nsq import mpub
from tests.support.service import now_ms


def test_timers_fire_on_time_through_a_restart(service):
    daemon = service.daemon(POLL_EVERY="1h")  # So that only exact wake-ups can fire them.
    replies = service.ask(
        service.start("soon", {"after": 50}),
        service.start("moved", {"after": 400}),
        service.start("cancelled", {"after": 400}),
        {"type": "modify", "id": "moved", "schedule": {"after": "1.5s"}},
        {"type": "cancel", "id": "cancelled"},
        {"type": "modify", "id": "unknown", "schedule": {"after": 1}},
    )
    assert [reply["status"] for reply in replies] == ["applied"] * 5 + ["not_found"]
    service.fires(1)
    assert daemon.stop() == 0
    service.daemon(POLL_EVERY="1h")
    assert [fire["id"] for fire in service.fired_by(now_ms() + 1500)] == ["soon", "moved"]
    for message in service.fired.messages:
        assert message.timestamp_ns >= parse_time(message.json()["m"]["due_at"]) * 10**6
    assert service.fires()[1]["due_at"] == replies[3]["timer"]["next_at"]


def test_payloads_arrive_exactly(service):
    service.daemon()
    raw = '{"b": 1.10, "a": [1e2, 123456789012345678901234567890, "\\u00e9 é \\\\"], "b": null}'
    binary, text = bytes(range(256)), "line\r\n'\"\\\0 %s ☃"
    action = {"type": "publish", "topic": f"{service.topic}.out"}
    commands = [
        service.start(n, {"after": n}, action=action | payload)
        for n, payload in enumerate(
            [{"message": "@"}, {"text": text}, {"base64": base64.b64encode(binary).decode()}]
        )
    ]
    service.send(json.dumps(commands).replace('"@"', raw).encode())
    assert [m.body for m in service.fired.wait(3)] == [raw.encode(), text.encode(), binary]


def test_bad_commands_go_to_the_rejected_topic_and_disturb_nothing(service):
    rejected = service.tap(f"{service.topic}.rejected")
    daemon = service.daemon()
    misspelt = service.start("misspelt", {"after": 1}, tgas=["x"])
    too_long_to_quote = {"type": "cancel", "id": '"' * (2**19 - 20)}
    service.send(b"{oops", [service.start("a", {"after": 1}), misspelt], too_long_to_quote)

    notices = sorted((m.json() for m in rejected.wait(3)), key=lambda n: len(n["command"]))
    assert notices[0]["command"] == "{}"
    action = misspelt["action"] | {"message": "***"}
    assert json.loads(notices[1]["command"]) == misspelt | {"tgas": "***", "action": action}
    assert notices[1]["error"] == {
        "field": "tgas",
        "message": "unknown field 'tgas'; did you mean 'tags'?",
    }
    assert 400_000 < len(notices[2]["command"]) < 2**20
    assert [fire["id"] for fire in service.fired_by(now_ms())] == ["a"]
    assert daemon.log.count("command rejected") == 3
    (reply,) = service.ask(misspelt)
    assert (reply["status"], reply["id"], reply["error"]["field"]) == (
        "rejected",
        "misspelt",
        "tgas",
    )


def test_a_reply_that_would_not_fit_omits_the_timer(service):
    service.daemon(NSQ_MAX_MSG_SIZE=1000)
    action = {"type": "publish", "topic": "unused", "text": "x" * 900}
    (reply,) = service.ask(service.start("a", {"after": "1h"}, action=action))
    assert reply["status"] == "applied"
    assert "timer" not in reply


def test_registering_with_two_daemons_neither_skips_nor_doubles(server_service):
    service = server_service
    service.daemon(TZ="Pacific/Chatham")
    service.daemon(TZ="America/Los_Angeles")
    command = service.start("a", {"every": 200, "jitter": 50, "misfire": "all", "max_runs": 8})
    while len(service.fires()) < 8:
        service.ask(command)
    assert service.statuses(command) == ["unchanged"]
    dues = [parse_time(fire["due_at"]) for fire in service.fired_by(now_ms() + 300)]
    assert dues == list(range(dues[0], dues[0] + 1600, 200))


def test_the_zones_of_the_host_and_the_database_do_not_matter(mysql_service, mariadb):
    mariadb.query("SET GLOBAL time_zone = '+09:00'")
    try:
        mysql_service.daemon(TZ="Pacific/Chatham")
        schedule = {"cron": "0 9 1 1 *", "start_at": "2099-06-01T00:00:00Z"}
        yearly, _ = mysql_service.ask(
            mysql_service.start("yearly", schedule), mysql_service.start("now", {"after": 100})
        )
        (fire,) = mysql_service.fires(1)
    finally:
        mariadb.query("SET GLOBAL time_zone = DEFAULT")
    assert yearly["timer"]["next_at"] == "2100-01-01T09:00:00.000Z"
    assert abs(parse_time(fire["fired_at"]) - now_ms()) < 60_000


def test_the_examples_in_the_manual_get_the_replies_that_it_shows(service):
    page = (Path(__file__).parents[2] / "docs" / "messages.md").read_text()
    examples = re.findall(r"(?s)```jsonc\n(.*?)```", page)
    steps = [step for block in examples for step in re.findall(r"(?s)(.+?)// (\w+)[^\n]*\n", block)]
    assert len(steps) >= 10
    service.daemon()
    for text, status in steps:
        assert service.statuses(json.loads(text)) == [status], text


def test_a_flood_larger_than_the_window_loses_nothing(service):
    service.daemon(SQL_MAX_CONNECTIONS=3)
    commands = [service.start(n, {"after": 500}) for n in range(12_000)]
    mpub(service.nsqd.tcp_address, service.topic, [*commands[:6000], commands[6000:]])
    service.fires(12_000)
    assert sorted(int(fire["id"]) for fire in service.fired_by(now_ms())) == list(range(12_000))
