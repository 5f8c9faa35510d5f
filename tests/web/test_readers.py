"""A URL's path and an exception's text may be secret, so only those who may write see them."""

import json

from tests.support.nsq import Tap
from tests.support.process import free_port
from tests.support.waiting import until_async

SECRET = "hunter2"
TASKS = f"""
from nsq_scheduler import task

@task("log-in")
def log_in():
    raise PermissionError("wrong password: {SECRET}")
"""


async def test_no_read_token_and_no_topic_gets_them(start_api, nsqd, topic, tmp_path, monkeypatch):
    (tmp_path / "logging_in.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    tokens = {level: {"token": level, "access": level} for level in ("read", "write")}
    api = await start_api(
        api_tokens=json.dumps(tokens),
        task_modules="logging_in",
        http_allow="127.0.0.1",
        events_topic=f"{topic}.failed",
    )

    async def ask(token, path, body=None):
        return await api("POST" if body else "GET", path, body, Authorization=f"Bearer {token}")

    def hook(name):
        url = f"http://127.0.0.1:{port}/services/{name}/{SECRET}"
        return {"type": "http", "url": url, "retry": {"attempts": 1}}

    port, now, long_ago = free_port(), {"after": 0}, api.engine.clock.now() - 10_000
    starts = [
        *(api.start(name, now, action=hook(name)) for name in "ab"),
        api.start("task", now, action={"type": "call", "name": "log-in"}),
        api.start("later", action=hook("later")),
    ]
    with Tap(nsqd.tcp_address, f"{topic}.failed") as tap:
        await ask("write", "/api/commands", starts)
        await until_async(lambda: sum(b'"run":' in body for body in tap.bodies) == 3)
        assert not any(SECRET.encode() in body for body in tap.bodies)

    paths = ["/api/timers", "/api/timers/a", "/api/runs", "/api/runs/groups", "/api/activity"]
    paths += [
        f"/api/timers/{name}/{part}" for name in ("a", "task") for part in ("runs", "history")
    ]
    dry_runs = [{"type": kind, "id": "later"} for kind in ("cancel", "trigger")]
    dry_runs.append(api.start("later", if_exists="update", action=hook("other")))
    # An update with no time left cancels. Dated before a `keep`, that lets the `keep` take effect.
    await ask("write", "/api/commands", api.start("edited", sent_at=long_ago))
    await ask("write", "/api/commands", api.start("edited", action=hook("new"), if_exists="keep"))
    dry_runs.append(
        api.start("edited", {"at": "2020-01-01T00:00Z"}, if_exists="update", sent_at=long_ago + 1)
    )
    asked = [(path, None) for path in paths] + [("/api/commands?dry_run=true", c) for c in dry_runs]
    for path, body in asked:
        reader, writer = await ask("read", path, body), await ask("write", path, body)
        assert (reader.status, SECRET.encode() in reader.body) == (200, False), (path, body)
        assert SECRET.encode() in writer.body, (path, body)
    groups = (await ask("read", "/api/runs/groups")).json["groups"]
    assert [(group["type"], group["count"]) for group in groups] == [("http", 2), ("call", 1)]
    assert groups[1]["error"] == "PermissionError"
    assert (await ask("read", "/api/runs?path=/guess")).fault == (403, "path")
