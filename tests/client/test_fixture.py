"""The pytest fixture, as a user's tests meet it."""

import json
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from nsq_scheduler import task
from nsq_scheduler.client import (
    Misconfigured,
    after,
    call,
    daily,
    every,
    next_business_day,
    publish,
)
from nsq_scheduler.testing.queues import MAX_UNREAD
from nsq_scheduler.testing.scheduler import Scheduler
from nsq_scheduler.testing.standin import StandIn

calls = []


@task("nightly", schedule=daily().at("02:00").in_zone("Europe/Berlin"))
def nightly():
    calls.append("nightly")


@task("flaky")
def flaky():
    calls.append("flaky")
    raise RuntimeError("not today")


def test_advancing_fires_each_time_in_order(scheduler):
    client = scheduler.client
    client.start("tick", every("1h"), publish("out", {}, meta_path="m"))
    client.start("once", after("150m"), publish("out", data=b"\xff"))
    assert scheduler.advance("59m") == []
    fires = scheduler.advance(timedelta(hours=3, minutes=1))
    assert [fire.id for fire in fires] == ["tick", "tick", "once", "tick", "tick"]
    assert fires[1].due_at - fires[0].due_at == timedelta(hours=1)
    assert scheduler.published("out") == [fire.body for fire in fires]
    assert (client.get("tick").runs, client.get("tick").missed) == (4, 0)


def test_an_overdue_timer_fires_when_it_is_resumed(scheduler):
    scheduler.client.start("once", after("1m"), publish("out", {}), paused=True)
    assert scheduler.advance("1h") == []
    scheduler.client.resume("once")
    assert [fire.id for fire in scheduler.advance()] == ["once"]


def test_a_fire_that_sends_a_command_is_followed(scheduler):
    second = {"type": "start", "id": "second", "schedule": after("1h"), "action": publish("out", 2)}
    scheduler.client.start("first", after("1h"), publish("scheduler", second))
    assert [fire.id for fire in scheduler.advance("121m")] == ["first", "second"]


@pytest.mark.parametrize("scheduler_start", ["2021-03-05T12:00Z"])
@pytest.mark.parametrize("scheduler_settings", [{"TASK_MODULES": __name__}])
async def test_tasks_and_their_retries(scheduler):
    calls.clear()
    retry = {"attempts": 3, "delay": timedelta(minutes=10)}
    await scheduler.async_client.start("f", after("1s"), call("flaky", retry=retry))
    fires = await scheduler.advance_to_async("2021-03-07T12:00Z")
    assert calls == ["flaky"] * 3 + ["nightly"] * 2
    assert [str(fire.due_at) for fire in fires[1:]] == [
        "2021-03-06 01:00:00+00:00",
        "2021-03-07 01:00:00+00:00",
    ]
    assert json.loads(scheduler.published("scheduler.failed")[0])["error"] == "RuntimeError"


def test_a_wrong_setting_fails_at_once():
    with pytest.raises(Misconfigured, match="did you mean 'task_modules'"):
        Scheduler({"task_module": "x"}).__enter__()


@pytest.mark.parametrize("scheduler_start", ["2021-03-05T12:00Z"])
def test_the_next_business_day_follows_the_clock(scheduler):
    for expected in ("2021-03-08 09:00:00+00:00", "2021-03-15 09:00:00+00:00"):
        scheduler.client.start("call", next_business_day("09:00"), publish("out", {}))
        assert [str(fire.due_at) for fire in scheduler.advance("7d")] == [expected]


MISSPELT = """
import pytest
from nsq_scheduler.client import Rejected

def send(scheduler, wait=False):
    with Client.over_nsq(scheduler.nsqd_address, wait=wait) as client:
        client.start("a", after("1m"), {"type": "publish", "topic": "out", "mesage": {}})

def test_unnoticed(scheduler):
    send(scheduler)

def test_asked_for(scheduler):
    send(scheduler)
    assert scheduler.rejections()[0]["error"]["field"] == "action.mesage"

def test_caught(scheduler):
    with pytest.raises(Rejected):
        send(scheduler, wait=True)
"""


def test_a_user_s_suite(tmp_path):
    """The manual's example passes, other tests pay nothing, and a rejection fails its test."""
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    [example] = [
        code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "def test_" in code
    ]
    first = "import sys\ndef test_first():\n    assert 'pydantic' not in sys.modules\n"
    (tmp_path / "test_user.py").write_text(first + example + MISSPELT)
    plugins = ["--disable-plugin-autoload", "-p", "nsq_scheduler"]
    command = [sys.executable, "-m", "pytest", "-W", "error", *plugins]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 4 passed in" in result.stdout, result.stdout + result.stderr
    assert "FAILED test_user.py::test_unnoticed" in result.stdout
    assert "action.mesage: unknown field 'mesage'; did you mean 'message'?" in result.stdout


async def test_a_bounded_stand_in_drops_what_nobody_reads():
    bus = StandIn(bounded=True)
    bus.publish("unread", [b"x"] * (MAX_UNREAD + 5))
    bus.publish("reply#ephemeral", [b"x"])
    assert list(bus.topics) == ["unread"]
    assert bus.unfinished("unread") == MAX_UNREAD
