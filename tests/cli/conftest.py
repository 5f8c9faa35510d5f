import json
import shlex

import pytest
from click.testing import CliRunner

from nsq_scheduler.cli import main
from nsq_scheduler.testing.scheduler import Scheduler

TOKEN = "open-sesame"


def timer(name, **fields):
    action = {"type": "publish", "topic": "out", "text": "x"}
    return {"id": name, "schedule": {"every": "1h"}, "action": action} | fields


def lines(*timers):
    return "".join(json.dumps(each) + "\n" for each in timers)


class Cli:
    """Runs `nsq-scheduler` in this process, against a real scheduler."""

    def __init__(self, url):
        self.environment = {"SCHEDULER_URL": url, "API_TOKEN": TOKEN}

    def __call__(self, line, *more, code=0, stdin=None, **environment):
        result = CliRunner().invoke(
            main,
            [*shlex.split(line), *map(str, more)],
            input=stdin,
            env=self.environment | environment,
            catch_exceptions=False,
        )
        assert result.exit_code == code, result.output
        return result

    def json(self, line, *more, **options):
        return json.loads(self(line, *more, "--json", **options).stdout)

    def live(self):
        return sorted(t["id"] for t in self.json("list") if t["state"] in ("scheduled", "paused"))


@pytest.fixture
def scheduler_settings():
    return {"api_token": TOKEN}


@pytest.fixture
def cli(scheduler):
    return Cli(scheduler.url)


@pytest.fixture(scope="module")
def shared_cli():
    """For tests that change nothing, or only timers of their own."""
    with Scheduler({"api_token": TOKEN}) as scheduler:
        yield Cli(scheduler.url)


@pytest.fixture
def offline():
    """For commands that must not reach a daemon: any attempt fails as a wrong setting."""
    return Cli("none://")
