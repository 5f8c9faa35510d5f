import json

import pytest

from tests.support.service import now_ms
from tests.support.waiting import until

from .team import QUICK, YEARLY


def call(name, **fields):
    return {"type": "call", "name": name} | fields


def test_a_task_takes_what_it_asks_for_on_the_node_that_has_it(team):
    plain, added = team.run(call("plain", message=1)), team.run(call("add", message=[1, 2]))
    echoed = team.run(call("echo", message={"big": 10**30}))

    assert (plain["output"], added["output"]) == ("done", "3")
    assert json.loads(echoed["output"]) == [{"big": 10**30}, echoed["timer_id"], echoed["fire_id"]]
    assert {run["node"] for run in (plain, added, echoed)} == {"a"}


def test_only_registered_names_can_be_called(team):
    assert team.refusal(call("os.getpid"))["field"] == "action.name"


def test_an_exception_is_retried_and_leaves_its_traceback(team):
    run = team.run(call("divide", retry=QUICK | {"attempts": 2}))
    assert (run["attempts"], run["error"]) == (2, "ZeroDivisionError")
    assert "1 / 0" in run["output"]
    assert run["output"].endswith("ZeroDivisionError: division by zero\n")


def test_a_final_failure_is_not_retried(team):
    run = team.run(call("give-up", retry=QUICK | {"attempts": 5}))
    assert (run["attempts"], run["error"]) == (1, "no such customer")


@pytest.mark.parametrize("name", ["exit", "exit-async"])
def test_sys_exit_fails_only_its_run(team, name):
    assert team.run(call(name))["error"] == "SystemExit"
    assert team.run(call("add", message=[]))["output"] == "0"


@pytest.mark.parametrize("name", ["block", "block-async"])
def test_a_task_that_blocks_blocks_neither_the_daemon_nor_other_tasks(team, tmp_path, name):
    timer = team.start(call(name, message=str(tmp_path / "go")))
    until(lambda: team.states(timer) == ["running"])
    team.service.fired_by(now_ms())
    assert team.run(call("plain"))["state"] == "succeeded"
    assert team.run(call("exit-async", timeout="20s"))["error"] == "SystemExit"
    (tmp_path / "go").touch()
    assert team.finished(timer)[0]["state"] == "succeeded"


def test_a_timeout_cancels_a_coroutine(team, tmp_path):
    run = team.run(call("linger", message=str(tmp_path / "cleaned"), timeout=200))
    assert run["error"] == "timed out after 200ms"
    until((tmp_path / "cleaned").exists)


def test_a_function_that_outlasts_its_timeout_is_not_overlapped(team, tmp_path):
    timer = team.start(call("block", message=str(tmp_path / "go"), timeout=200), YEARLY)
    team.command("trigger", timer)
    team.command("trigger", timer)
    first, second = team.finished(timer, 2)
    assert first["error"] == "timed out after 200ms"
    assert "still running" in second["error"]

    (tmp_path / "go").touch()
    team.run(call("block", message=str(tmp_path / "go")))
    team.command("trigger", timer)
    assert team.finished(timer, 3)[2]["state"] == "succeeded"


def test_a_task_with_a_schedule_has_a_timer(team):
    until(lambda: team.request("GET", "/api/timers/task:nightly")[0] == 200)
    timer = team.timer("task:nightly")
    assert timer["next_at"].endswith("T03:00:00.000Z")
    assert timer["action"]["retry"] == {"attempts": 2}
    team.command("trigger", "task:nightly")
    assert team.finished("task:nightly")[0]["output"] == "30"


def test_a_bad_schedule_in_a_task_stops_start_up(mysql_service, tmp_path):
    source = "from nsq_scheduler import task\nf = task('f', schedule={'cron': 'x'})(lambda: 0)"
    (tmp_path / "jobs.py").write_text(source)
    daemon = mysql_service.daemon(wait=False, TASK_MODULES="jobs", PYTHONPATH=tmp_path)
    assert daemon.wait() == 2
    assert "task 'f': schedule.cron" in daemon.log
