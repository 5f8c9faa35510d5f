"""The timers of scheduled tasks, through deploys of changed code."""

import sys
from contextlib import contextmanager

import pytest

from nsq_scheduler.client import call, every
from nsq_scheduler.testing.scheduler import Scheduler
from tests.support.service import Service
from tests.support.waiting import until


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """Runs a node on the one store, with a module whose tasks have these keywords."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    @contextmanager
    def deploy(module="jobs", node="one", roles="", **tasks):
        lines = [f"task({name!r}, **{given!r})(lambda: 0)" for name, given in tasks.items()]
        (tmp_path / f"{module}.py").write_text(
            "\n".join(["from nsq_scheduler import task", *lines])
        )
        sys.modules.pop(module, None)
        sys.path_importer_cache.pop(str(tmp_path), None)
        settings = {"task_modules": module, "node_name": node, "node_roles": roles}
        try:
            with Scheduler(settings | {"sql_url": f"sqlite:///{tmp_path}/timers.db"}) as scheduler:
                scheduler.advance()
                yield scheduler
        finally:
            sys.modules.pop(module, None)

    return deploy


HOURLY = {"schedule": {"every": "1h"}}


def states(scheduler):
    return {timer.id: timer.state for timer in scheduler.client.timers()}


def test_an_edit_keeps_the_pause_and_the_run_count(deploy):
    past = {"schedule": {"at": "2020-01-01T00:00Z"}}
    with deploy(a=HOURLY, b=HOURLY, past=past) as scheduler:
        assert [fire.id for fire in scheduler.advance("1h")] == ["task:a", "task:b"]
        scheduler.client.pause("task:a")
    with deploy(a={"schedule": {"every": "2h"}}, b=HOURLY | {"paused": True, "tags": "x"}) as later:
        a, b = later.client.timers()
    assert (a.state, a.runs, a.schedule) == ("paused", 1, {"every": "2h"})
    assert (b.state, b.tags) == ("paused", ["x", "@task", "@task:jobs"])


def test_a_schedule_that_leaves_the_code_is_cancelled(deploy):
    with deploy(kept=HOURLY, unscheduled=HOURLY, gone=HOURLY) as scheduler:
        scheduler.client.start("task:mine", every("1h"), call("gone"))
    with deploy(node="renamed", kept=HOURLY, unscheduled={}) as scheduler:
        assert states(scheduler) == {
            "task:kept": "scheduled",
            "task:mine": "scheduled",
            "task:gone": "cancelled",
            "task:unscheduled": "cancelled",
        }


def test_a_rolling_deploy_cancels_only_once_the_old_code_has_gone(
    deploy, monkeypatch, tmp_path, nsqd, topic
):
    monkeypatch.setattr("nsq_scheduler.consumers.tasks.LOOK_AGAIN_SECONDS", 0.02)
    with deploy(node="old", gone=HOURLY):
        pass
    # In a process of its own, which keeps the old module loaded.
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        code = {"TASK_MODULES": "jobs", "PYTHONPATH": tmp_path, "PYTHONDONTWRITEBYTECODE": 1}
        old = service.daemon(NODE_NAME="old", **code)
        with deploy(node="new", added=HOURLY) as new:
            assert states(new) == {"task:added": "scheduled", "task:gone": "scheduled"}
            old.stop()
            until(lambda: states(new) == {"task:added": "scheduled", "task:gone": "cancelled"})


def test_a_namesake_with_other_code_cancels_nothing(deploy):
    with deploy("reports", node="same", report=HOURLY), deploy(node="same") as second:
        assert states(second) == {"task:report": "scheduled"}


def test_the_tasks_of_other_nodes_are_left_alone(deploy, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.consumers.tasks.LOOK_AGAIN_SECONDS", 0.02)
    with deploy("reports", node="worker", report=HOURLY):
        pass
    with deploy("passes", node="web", roles="run-due", sweep=HOURLY):
        pass
    with deploy(node="web") as scheduler:
        assert set(states(scheduler).values()) == {"scheduled"}
    with deploy(node="worker") as scheduler:  # It no longer loads `reports`.
        until(lambda: states(scheduler) == {"task:report": "cancelled", "task:sweep": "scheduled"})
