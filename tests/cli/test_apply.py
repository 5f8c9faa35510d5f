"""apply and export."""

import json
import socketserver
import threading
from pathlib import Path

import pytest

from nsq_scheduler.testing.scheduler import Scheduler

from .conftest import Cli


def timer(name, **fields):
    action = {"type": "publish", "topic": "out", "text": "x"}
    return {"id": name, "schedule": {"every": "1h"}, "action": action} | fields


def lines(*timers):
    return "".join(json.dumps(each) + "\n" for each in timers)


def test_apply_is_safe_to_repeat_and_prunes_only_its_tag(cli):
    cli("apply -", stdin=lines(timer("a", tags=["app"]), timer("b", tags=["app"]), timer("other")))
    before = cli.json("show a")
    file = lines(timer("a", tags=["app"]), timer("c", tags=["app"]))
    outcome = {"applied": 1, "unchanged": 1, "pruned": 1}

    assert cli.json("apply - --prune app --dry-run", stdin=file) == {"dry_run": True, **outcome}
    assert cli.live() == ["a", "b", "other"]
    assert cli("apply - --prune app", stdin=file).stdout.splitlines() == [
        "applied  c",
        "pruned   b",
        "1 applied, 1 unchanged, 1 pruned",
    ]
    assert cli.live() == ["a", "c", "other"]
    assert cli.json("apply - --prune app", stdin=file)["unchanged"] == 2
    assert cli.json("show a") == before

    cli("apply - --prune app", stdin="\n", code=1)
    cli("apply - --prune ''", stdin="[]", code=2)
    assert cli.json("apply - --prune app", stdin="[]")["pruned"] == 2


def test_a_fault_anywhere_changes_nothing(cli, tmp_path):
    cli("apply -", stdin=lines(timer("old", tags=["app"])))
    file = tmp_path / "timers.jsonl"
    good = lines(*(timer(f"t{number}") for number in range(1500)))
    bad = lines(timer("x", schedule={"evry": "1h"}), timer("t7"), timer("y", type="cancel"))
    file.write_text(good + bad + '{"id": "z",\n' + lines({"schedule": {}}))

    errors = cli("apply --prune app", file, code=1).stderr.replace(str(file), "F").splitlines()
    assert errors == [
        "F:1501: timer 'x': schedule.evry: unknown field 'evry'; did you mean 'every'?",
        "F:1502: id: 't7' is also on line 8",
        "F:1503: type: apply takes only start commands",
        "F:1504: not valid JSON at column 12: it ends too soon",
        "F:1505: id: is required here, or each apply would make another timer",
        "Error: 5 faults in F; nothing was changed",
    ]
    assert cli.live() == ["old"]


def test_an_export_restores_everything(cli, scheduler, tmp_path):
    cli("start soon --after 2h --publish out --message", '{\n"z": 1.10, "a": 1e2}')
    cli("start hourly --every 1h --max-runs 5 --publish out --base64 AP8= --tag t --notify n")
    cli("start hook --cron @yearly --paused --http http://u:pw@127.0.0.1:9/ --header X-Key:secret")
    scheduler.advance("1h")
    backup = tmp_path / "backup.json"
    assert "3 timers" in cli("export -o", backup).stderr
    assert backup.stat().st_mode & 0o777 == 0o600
    assert all(part in backup.read_text() for part in ('"z": 1.10, "a": 1e2', "u:pw", "secret"))

    with Scheduler(start=scheduler.now) as empty:
        restored = Cli(empty.url)
        restored("apply", backup)
        assert restored("export").stdout == backup.read_text()
        assert [(t["id"], t["runs"]) for t in restored.json("list --tag t")] == [("hourly", 1)]
        assert [fire.id for fire in empty.advance("1h")] == ["soon", "hourly"]
        restored("apply", backup)
        assert empty.advance("1m") == []


@pytest.fixture(
    params=[b"Transfer-Encoding: chunked\r\n\r\n%x\r\n", b"Content-Length: 999\r\n\r\n"]
)
def breaking_off(request):
    """The URL of a server that dies after the first line of an export."""
    line = lines(timer("a")).encode()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            head = request.param.replace(b"%x", b"%x" % len(line))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n" + head + line + b"\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_an_export_that_breaks_off_never_looks_whole(breaking_off, shared_cli, tmp_path):
    backup = tmp_path / "backup.jsonl"
    backup.write_text("the last good one")
    assert "broke off" in Cli(breaking_off)("export -o", backup, code=1).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["the last good one"]

    redirected = Cli(breaking_off)("export", code=1).stdout
    shared_cli("apply -", stdin=redirected, code=1)


def test_the_manual_s_file_applies(cli):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    cli("apply -", stdin=manual.partition("```yaml\n")[2].partition("```")[0])
    assert cli.live() == ["invoices", "report"]
