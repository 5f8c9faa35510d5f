"""export, and applying what it wrote."""

import json
import socketserver
import threading

import pytest

from nsq_scheduler.testing.scheduler import Scheduler

from .conftest import Cli, lines, timer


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
        assert "with --restore" in restored("apply", backup, code=1).stderr
        restored("apply --restore", backup)
        assert restored("export").stdout == backup.read_text()
        assert [(t["id"], t["runs"]) for t in restored.json("list --tag t")] == [("hourly", 1)]
        assert [fire.id for fire in empty.advance("1h")] == ["soon", "hourly"]
        restored("apply --restore", backup)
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
    shared_cli("apply --restore -", stdin=redirected, code=1)


def test_an_edited_time_beats_the_progress_in_a_backup(cli):
    cli("start once --at 2037-03-02T09:00Z --publish out --text x")
    cli("start yearly --cron '0 9 2 3 *' --publish out --text x")
    backup = cli("export").stdout.replace('"at":"2037-03-02', '"at":"2037-03-20')
    said = cli("apply --restore -", stdin=backup.replace("0 9 2 3", "0 9 20 3")).stdout
    assert said.splitlines()[:2] == ["applied  once", "applied  yearly"]
    assert [each["next_at"][5:10] for each in cli.json("list")] == ["03-20", "03-20"]


@pytest.mark.parametrize("name", ["timers.yaml", "timers.jsonl"])
def test_definitions_apply_as_they_are(cli, tmp_path, name):
    texts = ["1e2", "007", "no", "null", "", "09:00", "a, b #c", "<<", "two\nlines ", "é😀\x85"]
    message = '{"z": 1.10, "<<": [1e2, -0, 123456789012345678901, true, null, {}], "1": %s}'
    message %= json.dumps(texts, ensure_ascii=False)
    cli("start 1.10 --after 1h --tag git --publish out --message", message)
    action = {"type": "http", "url": "https://example.com/${x}", "timeout": 1500}
    action |= {"headers": {"A": "$${y} $z"}, "retry": {"delay": "2s", "factor": 1.5}}
    cli("start hook --every 1d --tag git --paused --action", json.dumps(action))
    cli("start other --every 1h --publish out --text x")
    file = tmp_path / name
    assert "2 timers" in cli("export --definitions --tag git -o", file).stderr
    assert "restore" not in file.read_text()
    assert cli("apply", file).stdout == "0 applied, 2 unchanged, 0 pruned\n"
    assert "no timer has the tag 'gti'" in cli("export --tag gti", code=1).stderr
