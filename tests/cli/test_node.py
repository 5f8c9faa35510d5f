"""serve, check, migrate and dev, as processes."""

import json
import os
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.daemon import Daemon
from tests.support.process import Process, free_port, http_request
from tests.support.servers import any_nsqd
from tests.support.waiting import until


def run(*arguments, **environment):
    command = [sys.executable, "-m", "nsq_scheduler", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_check_leaves_migrating_to_migrate(sql_url, nsqd):
    settings = {"SQL_URL": sql_url, **nsqd.settings}
    first = run("check", **settings)
    assert [line.split()[:2] for line in first.stdout.splitlines()] == [
        ["settings", "ok"],
        ["store", "ok"],
        ["bus", "ok"],
    ]
    assert (first.returncode, first.stderr) == (0, "")
    assert "to be made" in first.stdout
    assert run("migrate", **settings).returncode == 0
    assert "up to date" in json.loads(run("check", "--json", **settings).stdout)["store"]["detail"]


def test_check_says_what_is_wrong(tmp_path, nsqd):
    absent = run(
        "check",
        SQL_HOST="127.0.0.1",
        SQL_PORT=str(free_port()),
        NSQ_HOST_PORT=str(free_port()),
        NSQD_HTTP_ADDRESSES=f"127.0.0.1:{free_port()}",
    )
    assert absent.returncode == 1
    assert re.search(r"store +FAILED .*\nbus +FAILED .*Connection refused", absent.stdout)

    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE scheduler (x)")
    url = f"sqlite:///{tmp_path}/theirs.db"
    foreign = run(
        "check",
        "--sql-url",
        url,
        "--nsqd-tcp-address",
        nsqd.tcp_address,
        "--nsqd-http-address",
        nsqd.http_address,
    )
    assert foreign.returncode == 2
    assert "is not ours" in foreign.stdout


def test_check_finds_the_http_port_of_another_nsqd(tmp_path, nsqd):
    with any_nsqd(tmp_path) as other:
        settings = nsqd.settings | {"NSQD_HTTP_ADDRESSES": other.http_address}
        result = run("check", SQL_URL=f"sqlite:///{tmp_path}/timers.db", **settings)
    assert result.returncode == 2
    assert re.search(
        r"bus +FAILED .*do not list our connection.*NSQD_HTTP_ADDRESSES", result.stdout
    )


def test_a_wrong_password_is_one_line(mariadb, nsqd):
    server = urlsplit(mariadb.url())
    url = f"mysql://nobody:wrong@{server.hostname}:{server.port}/scheduler"
    result = run("serve", SQL_URL=url, PORT="0", LOG_LEVEL="warn", **nsqd.settings)
    assert result.returncode == 2
    assert re.fullmatch(r"Error: Access denied .*SQL_PASSWORD.*\n", result.stderr)


def test_flags_beat_the_environment_and_the_file(tmp_path, nsqd, topic):
    config = tmp_path / "scheduler.toml"
    config.write_text('node_name = "from-file"\nnode_roles = ["a"]\nport = 1')
    port = free_port()
    flags = f"--config {config} --http-address 127.0.0.1:{port} --node-roles b --node-roles c"
    settings = {"SQL_URL": f"sqlite:///{tmp_path}/t.db", **nsqd.settings}
    daemon = Daemon(tmp_path, "serve", *flags.split(), "--topic", topic, NODE_ROLES="x", **settings)
    daemon.port = port
    with daemon:
        [node] = until(lambda: daemon.request("GET", "/api/nodes")[1]["nodes"])
        assert (node["name"], node["roles"]) == ("from-file", ["b", "c"])
        assert daemon.stop() == 0


class Dev(Process):
    def __init__(self, directory, path):
        super().__init__(directory)
        self.environment = {
            "PATH": path,
            "TMPDIR": str(directory),
            "PORT": "0",
            # Someone's real settings, which dev must leave alone.
            "HOST": "0.0.0.0",
            "SQL_URL": f"sqlite:///{directory}/production.db",
            "NSQ_HOST_PORT": str(free_port()),
        }

    def command(self):
        return [sys.executable, "-m", "nsq_scheduler", "dev"]

    def answers(self):
        return "Ctrl-C" in self.log


REAL = pytest.param(
    os.path.dirname(shutil.which("nsqd") or ""), marks=pytest.mark.real_nsqd, id="real"
)


@pytest.mark.parametrize("path", [REAL, pytest.param("/nowhere", id="stand-in")])
def test_dev_shows_an_example_and_takes_the_curl_line(tmp_path, path):
    with Dev(tmp_path, path) as dev:
        assert ("stand-in" if path == "/nowhere" else "real nsqd") in dev.log
        _, _, body, url = shlex.split(re.search(r"curl .*", dev.log)[0])
        url = urlsplit(url)
        body = body.replace('"5s"', '"1ms"').replace("demo", "elsewhere")
        assert http_request(url.port, "POST", f"{url.path}?{url.query}", body)[0] == 200
        ui = int(re.search(r"Web UI +http://127.0.0.1:(\d+)/", dev.log)[1])
        hook = {
            "schedule": {"after": 0},
            "action": {"type": "http", "url": f"http://127.0.0.1:{ui}/ping"},
        }
        json_type = {"Content-Type": "application/json"}
        assert http_request(ui, "PUT", "/api/timers/hook", json.dumps(hook), json_type)[0] == 200

        until(lambda: dev.log.count(" fired ") == 3)
        assert 'fired  hello  publish elsewhere  {"hello": "world"}' in dev.log
        assert 'fired  example  publish demo  {"it": "works"}' in dev.log
        dev.process.send_signal(signal.SIGINT)
        assert dev.wait() == 0
    assert list(tmp_path.iterdir()) == [dev.log_path]


@pytest.mark.parametrize("path", [REAL])
def test_a_killed_dev_leaves_no_nsqd(tmp_path, path):
    with Dev(tmp_path, path) as dev:
        [keeper] = children(dev.process.pid)
        [nsqd] = children(keeper)
        dev.kill()
    until(lambda: not Path(f"/proc/{nsqd}").exists())


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
