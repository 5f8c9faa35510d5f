"""The routes that start, change and read timers."""

import json
import tracemalloc

from tests.support.nsq import Tap
from tests.support.waiting import until_async

from .conftest import path_of


async def test_a_keep_start_from_long_ago_starts_nothing_and_says_why(api):
    body = api.definition({"at": "2020-01-01T00:00Z"}, if_exists="keep")
    answer = await api("PUT", "/api/timers/once", body)
    assert (answer.fault, answer.headers["Command-Status"]) == ((404, "schedule"), "expired")


async def test_a_timer_through_its_life(any_api):
    api, path = any_api, "/api/timers/report"
    timer = await api.ok("PUT", path, api.definition({"cron": "0 9 * * *"}, tags=["daily"]))
    assert (timer["id"], timer["state"], timer["tags"]) == ("report", "scheduled", ["daily"])
    assert timer["next_at"].endswith("T09:00:00.000Z")
    assert await api.get(path) == timer

    changed = await api.ok("PATCH", path, {"schedule": {"cron": "30 7 * * *"}})
    assert changed["next_at"].endswith("T07:30:00.000Z")
    assert changed["action"] == timer["action"]
    assert (await api.ok("POST", f"{path}/pause"))["state"] == "paused"
    assert (await api("POST", f"{path}/pause")).headers["Command-Status"] == "unchanged"

    await api.ok("POST", f"{path}/trigger")

    async def history():
        return (await api.get(f"{path}/runs"))["runs"]

    [run] = await until_async(history)
    assert (run["type"], run["state"]) == ("publish", "succeeded")
    assert (await api.ok("POST", f"{path}/resume"))["next_at"] == changed["next_at"]
    assert (await api.ok("DELETE", path))["state"] == "cancelled"
    assert (await api("PATCH", path, {"notify": "x"})).fault == (404, "id")


async def test_any_id_works_percent_encoded(api):
    names = ["a/b/pause", "é ☃+%2F?#", "a", "a ", "..", "x\n\0", "<b>", "é" * 200]
    for name in names:
        assert (await api.ok("PUT", path_of(name), api.definition()))["id"] == name
        assert (await api.ok("POST", f"{path_of(name)}/pause"))["id"] == name
    assert [timer["id"] for timer in (await api.get("/api/timers"))["timers"]] == sorted(names)


async def test_an_id_that_a_path_cannot_carry_goes_in_the_query(api):
    for name in ("..", "a/b", "-"):
        assert (await api.ok("PUT", f"/api/timers/-?id={name}", api.definition()))["id"] == name
        assert (await api.ok("POST", f"/api/timers/-/pause?id={name}"))["id"] == name
    assert (await api.get("/api/timers/-"))["id"] == "-"
    assert (await api("DELETE", "/api/timers/-?id=")).fault == (400, "id")


async def test_post_makes_an_id_for_each_timer(api):
    one, two = [await api.ok("POST", "/api/timers", api.definition()) for _ in range(2)]
    assert one["id"] != two["id"]
    assert (await api.ok("POST", "/api/timers", api.definition(id=7)))["id"] == "7"


async def test_a_payload_is_shown_and_sent_exactly(api, nsqd):
    message = b'{"z": 1.10,  "a": 123456789012345678901234567890, "e": 1e2}'
    action = b'{"type": "publish", "topic": "%b", "message": %b}' % (api.out.encode(), message)
    body = b'\xef\xbb\xbf{"schedule": {"after": 0}, "action": %b}' % action
    with Tap(nsqd.tcp_address, api.out) as tap:
        assert message in (await api("PUT", "/api/timers/a", body)).body
        assert await until_async(lambda: tap.bodies) == [message]
    assert message in (await api("GET", "/api/timers")).body


async def test_a_timer_as_shown_can_be_put_back_with_its_secrets_kept(api):
    action = {"type": "http", "url": "https://u:pw1@hooks.invalid/", "headers": {"Key": "pw2"}}
    put = await api("PUT", "/api/timers/a", api.definition(action=action, paused=True))
    assert put.status == 200
    for answer in (put, await api("GET", "/api/timers"), await api("GET", "/api/timers/a")):
        assert b"pw1" not in answer.body
        assert b"pw2" not in answer.body

    timer = await api.ok("PUT", "/api/timers/a", put.json | {"schedule": {"every": "2h"}})
    assert (timer["state"], timer["schedule"]) == ("paused", {"every": "2h"})
    assert (await api.get("/api/export"))["action"] == action
    refused = await api("PUT", "/api/timers/b", put.json | {"id": "b"})
    assert refused.status == 400
    assert refused.json["error"]["field"].startswith("action.")


async def test_faults_have_a_status_a_field_and_a_cause(api):
    good, path = api.definition(), "/api/timers/a"
    for method, where, body, status, field, cause in [
        ("PUT", path, good | {"shedule": 1}, 400, "shedule", "did you mean 'schedule'"),
        ("PUT", path, good | {"schedule": {"cron": "61 * * * *"}}, 400, "schedule.cron", "61"),
        ("PUT", path, good | {"id": "b"}, 400, "id", "leave it out"),
        ("PUT", path, good | {"type": "cancel"}, 400, "type", "leave it out"),
        ("PUT", path, good | {"reply_to": "x"}, 400, "reply_to", "bus"),
        ("PUT", path, [api.start("b")], 400, "", "JSON object"),
        ("PUT", path, b"{'a': 1}", 400, "", "not valid JSON"),
        ("PUT", path, None, 400, "schedule", "required"),
        ("PUT", path, b" " * (2**20 + 1), 413, "", "1 MiB"),
        ("PUT", f"{path}?dry_run=true", good, 400, "dry_run", "unknown"),
        ("PUT", path_of("x" * 201), good, 400, "id", "200"),
        ("GET", "/api/timers/%FF", None, 400, "", "UTF-8"),
        ("GET", path, None, 404, "id", "no timer"),
        ("GET", f"{path}/runs", None, 404, "id", "no timer"),
        ("DELETE", path, None, 404, "id", "no timer"),
        ("POST", f"{path}/trigger", None, 404, "id", "no timer"),
        ("PATCH", path, {"notify": "x"}, 404, "id", "no timer"),
        ("GET", f"{path}/b", None, 404, "", "%2F"),
        ("POST", "/api/runs/1/retry", None, 404, "id", "no such run"),
        ("POST", "/api/runs/one/retry", None, 404, "id", "no such run"),
        ("POST", path, good, 405, "", "PUT"),
        ("POST", "/api/commands", b"[{}", 400, "", "not valid JSON"),
        ("POST", "/api/commands", [0] * 50_001, 400, "", "50,000"),
        ("POST", "/api/commands", None, 400, "", "not valid JSON"),
        ("POST", "/api/commands?dry_run", [api.start("b")], 400, "dry_run", "true or false"),
        ("POST", "/api/commands", b" " * (2**24 + 1), 413, "", "16 MiB"),
    ]:
        answer = await api(method, where, body)
        assert answer.fault == (status, field), (method, where)
        assert cause in answer.json["error"]["message"]
    assert (await api("PUT", path, good, Content_Type="text/plain")).fault == (415, "Content-Type")
    assert (await api.get("/api/timers"))["timers"] == []


async def test_all_the_faults_of_a_command_are_told_at_once(api):
    action = {"type": "publish", "topic": "no spaces", "message": 1}
    bad = api.definition({"every": "often", "jitter": "soon"}, action=action, tags=[[]])
    error = (await api("PUT", "/api/timers/a", bad)).json["error"]
    fields = [fault["field"] for fault in (error, *error["others"])]
    assert fields == ["schedule.every", "schedule.jitter", "action.topic", "tags.0"]


async def test_a_long_array_is_refused_before_it_is_split(api):
    body = b"[%b0]" % (b"0," * 2_000_000)
    tracemalloc.start()
    try:
        answer = await api("POST", "/api/commands", body)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "50,000" in answer.json["error"]["message"]
    assert peak < 10 * len(body)
    action = {"type": "publish", "topic": api.out, "message": [0] * 300_000}
    starts = [api.start(name, action=action) for name in "ab"]
    assert await api.apply(*starts, 0) == ["applied", "applied", "rejected"]


async def test_the_action_of_watched_models_is_not_on_offer(api):
    action = {"type": "model", "name": "Order.due", "message": {}, "node": {"role": "any"}}
    answer = await api("PUT", "/api/timers/a", api.definition(action=action))
    assert answer.fault == (400, "action.type")
    assert (await api.get("/info"))["actions"] == ["call", "http", "publish", "script"]
    for path in ("/schema.json", "/openapi.json"):
        assert b"CallModel" not in (await api("GET", path)).body


async def test_commands_are_answered_in_the_shape_that_they_came(api):
    reply = await api.ok("POST", "/api/commands", api.start("a", ref=[1]))
    assert (reply["status"], reply["ref"], reply["timer"]["id"]) == ("applied", [1], "a")
    assert (await api.ok("POST", "/api/commands", {"type": "x"}))["error"]["field"] == "type"
    assert await api.ok("POST", "/api/commands", []) == []
    assert await api.apply(7) == ["rejected"]
    replies = await api.ok("POST", "/api/commands?timers=false", [api.start("b"), {}])
    assert [(r["status"], "timer" in r) for r in replies] == [
        ("applied", False),
        ("rejected", False),
    ]


async def test_a_dry_run_answers_as_the_real_call_will_and_leaves_no_trace(
    sql_url, start_api, nsqd, topic
):
    api = await start_api(sql_url=sql_url, events_topic=f"{topic}.events")
    with Tap(nsqd.tcp_address, f"{topic}.events") as events:
        await api.apply(api.start("old", {"every": "1h"}), api.start("tagged", tags=["t"]))
        before = (await api("GET", "/api/export")).body
        commands = [
            api.start("old", {"every": "1h"}),
            api.start("new"),
            {"type": "cancel", "tag": "t"},
            api.start("never", {"cron": "0 0 * * *", "end_at": "2020-01-01T00:00Z"}),
            *({"type": "pause", "id": f"unknown{n}"} for n in range(1100)),
            {"type": "pause", "id": "new"},
            {"type": "pause", "id": "tagged"},
        ]
        rehearsed = await api.apply(*commands, query="dry_run=true")
        assert rehearsed[:4] == ["unchanged", "applied", "applied", "rejected"]
        assert rehearsed[-2:] == ["applied", "not_found"]
        assert (await api("GET", "/api/export")).body == before
        assert (await api.get("/stats"))["commands"]["start"]["applied"] == 2

        await api.apply(api.start("last"))
        await until_async(lambda: len(events.bodies) >= 3)
        assert sorted(json.loads(body)["id"] for body in events.bodies) == ["last", "old", "tagged"]
    assert await api.apply(*commands) == rehearsed


async def test_failed_runs_are_listed_and_retried(sql_url, start_api, tmp_path):
    script = tmp_path / "flaky"
    script.write_text(f"#!/bin/sh\necho trying\ntest -e {tmp_path}/mended\n")
    script.chmod(0o755)
    api = await start_api(sql_url=sql_url, scripts_dir=tmp_path)
    for name in "abc":
        await api.apply(api.start(name, {"after": 0}, action={"type": "script", "name": "flaky"}))
        await api.until_state(name, "failed")
    first = await api.get("/api/runs?state=failed&limit=2")
    second = await api.get(f"/api/runs?state=failed&limit=2&cursor={first['cursor']}")
    assert [run["timer_id"] for run in first["runs"] + second["runs"]] == ["c", "b", "a"]
    assert second["cursor"] is None
    [run] = second["runs"]
    assert "trying" in run["output"]

    (tmp_path / "mended").touch()
    assert (await api.ok("POST", f"/api/runs/{run['id']}/retry"))["state"] == "waiting"
    await api.until_state("a", "done")
    [again] = (await api.get("/api/timers/a/runs"))["runs"]
    assert (again["state"], again["attempts"], again["fire_id"]) == ("succeeded", 2, run["fire_id"])
    assert (await api("POST", f"/api/runs/{run['id']}/retry")).fault == (400, "id")
    newest_first = [r["state"] for r in (await api.get("/api/runs"))["runs"]]
    assert newest_first == ["succeeded", "failed", "failed"]


async def test_a_preview_gives_the_times_that_a_timer_gets(api):
    schedule = {"cron": "0 9 * * 1-5", "timezone": "Europe/Berlin"}
    asked = {"schedule": schedule, "after": "2027-03-26T00:00Z", "count": 2}
    times = (await api.ok("POST", "/api/preview", asked))["next"]
    assert times == ["2027-03-26T08:00:00.000Z", "2027-03-29T07:00:00.000Z"]

    preview = await api.ok("POST", "/api/preview", {"schedule": schedule})
    timer = await api.ok("PUT", "/api/timers/a", api.definition(schedule))
    assert len(preview["next"]) == 5
    assert (preview["description"], preview["next"][0]) == (timer["description"], timer["next_at"])
    for body, field in [
        (asked | {"count": 51}, "count"),
        (asked | {"after": "soon"}, "after"),
        (asked | {"cuont": 1}, "cuont"),
        ({"schedule": {"every": 5}}, "schedule.every"),
        ({"schedule": schedule | {"end_at": "2020-01-01T00:00Z"}}, "schedule.end_at"),
        ({}, "schedule"),
    ]:
        assert (await api("POST", "/api/preview", body)).fault == (400, field)
