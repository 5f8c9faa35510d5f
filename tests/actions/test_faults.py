"""Nodes that die, freeze or are stopped in the middle of a run."""

import pytest

from nsq_scheduler.model.runs.filter import RunFilter, Span
from tests.engine.conftest import running_node, start
from tests.support.waiting import until

from .receiver import Gate
from .team import QUICK, YEARLY, Team, is_running, pids_in, with_tasks, write_script

HOUR = 3_600_000
ENDLESS = 'sleep 600 & echo $$ $! > "$1"; wait'


@pytest.fixture
def node(server_service, tmp_path):
    (tmp_path / "scripts").mkdir()
    settings = {"RUN_LEASE": "1s", "HTTP_ALLOW": "127.0.0.1", "SCRIPTS_DIR": tmp_path / "scripts"}
    return lambda name, **more: server_service.daemon(NODE_NAME=name, **settings | more)


def test_runs_of_a_killed_node_are_retried_elsewhere_or_failed(
    server_service, node, receiver, tmp_path
):
    failed = server_service.tap(f"{server_service.topic}.failed")
    script = write_script(tmp_path / "scripts", ENDLESS) | {"args": [str(tmp_path / "pids")]}
    endpoint = receiver.endpoint(Gate(), 200)
    team = Team(server_service, doomed := node("doomed"))
    retried, spent = team.start(endpoint.action(retry=QUICK)), team.start(script)
    endpoint.wait()
    pids = pids_in(tmp_path / "pids")
    team.daemons.append(node("heir"))
    doomed.kill()

    [run] = team.finished(retried)
    assert (run["state"], [a["node"] for a in run["history"]]) == ("succeeded", ["doomed", "heir"])
    assert [request.headers["webhook-id"] for request in endpoint.requests] == [run["fire_id"]] * 2
    [run] = team.finished(spent)
    assert (run["state"], run["attempts"]) == ("failed", 1)
    assert "stopped answering" in run["error"]
    assert [message.json()["id"] for message in failed.wait()] == [spent]
    assert not any(map(is_running, pids))


def test_the_late_result_of_a_frozen_node_is_ignored(server_service, node, receiver):
    late, current = Gate((404, {}, b"late")), Gate((200, {}, b"current"))
    endpoint = receiver.endpoint(late, current)
    team = Team(server_service, frozen := node("frozen"))
    timer = team.start(endpoint.action(retry=QUICK))
    endpoint.wait()
    team.daemons.append(node("heir"))
    frozen.freeze()
    late.set()
    endpoint.wait(2)
    frozen.thaw()
    until(lambda: "late result ignored" in frozen.log, 30)
    assert team.states(timer) == ["running"]

    current.set()
    [run] = team.finished(timer)
    assert (run["state"], run["output"], run["node"]) == ("succeeded", "current", "heir")


def test_sigterm_lets_runs_finish_then_ends_the_rest(server_service, node, receiver, tmp_path):
    """The grace outlasts the lease, which the node must go on renewing without its sweep."""
    script = write_script(tmp_path / "scripts", ENDLESS) | {"args": [str(tmp_path / "pids")]}
    endpoint = receiver.endpoint(gate := Gate())
    leaving = node(
        "leaving",
        SHUTDOWN_GRACE="3s",
        POLL_EVERY=50,
        SCHEDULER_LOOK_AHEAD=0,
        **with_tasks(tmp_path),
    )
    team = Team(server_service, leaving)
    finishing, endless = team.start(endpoint.action()), team.start(script)
    stuck = team.start({"type": "call", "name": "block", "message": str(tmp_path / "never")})
    until(lambda: all(team.states(timer) == ["running"] for timer in (finishing, endless, stuck)))
    pids = pids_in(tmp_path / "pids")
    team.daemons.append(node("staying"))

    leaving.process.terminate()
    until(lambda: "stopping" in leaving.log)
    gate.set()
    assert leaving.wait() == 0
    assert team.states(finishing) == ["succeeded"]
    assert all(team.runs(timer)[0]["error"].startswith("cut off") for timer in (endless, stuck))
    assert not any(map(is_running, pids))


def test_damaged_runs_fail_alone_and_old_history_is_purged(
    server_service, database_server, node, receiver
):
    team = Team(server_service, node("only", KEEP_FINISHED="1s", KEEP_FAILED="1s", POLL_EVERY=100))
    failed = server_service.tap(f"{server_service.topic}.failed")
    timer = team.start(receiver.endpoint(500).action(retry={"delay": "1h"}), YEARLY)
    team.command("trigger", timer)
    until(lambda: [(r["state"], r["attempts"]) for r in team.runs(timer)] == [("waiting", 1)])
    database = server_service.settings["SQL_URL"].rpartition("/")[2]
    database_server.query(
        "UPDATE scheduler_runs SET job = 'junk', state = 2, at = 1", database=database
    )

    assert [message.json()["id"] for message in failed.wait()] == [timer]
    until(lambda: not team.runs(timer))
    assert team.timer(timer)["state"] == "scheduled"


async def test_misfire_skip_drops_a_run_that_waited_too_long_for_its_node(server_url, receiver):
    endpoint, skip = receiver.endpoint(), {"misfire": "skip", "grace": "1m"}
    action = endpoint.action(node={"role": "late"})

    async def states():
        runs, _ = await node.engine.run_search.page(RunFilter(), Span(), 10)
        return {run.timer_id: run.state.shown for run in runs}

    async with running_node(server_url, http_allow="127.0.0.1") as node:
        await node.send(
            start("skips", {"after": "1h"} | skip, action=action),
            start("waits", {"after": "1h"}, action=action),
        )
        await node.advance(HOUR + 10)
        assert await states() == {"skips": "waiting", "waits": "waiting"}
        node.clock.advance(HOUR)
        await node.start(http_allow="127.0.0.1", node_roles="late")
        await node.advance()
        assert await states() == {"skips": "skipped", "waits": "succeeded"}
        assert ((await node.timer("skips"))["missed"], len(endpoint.requests)) == (1, 1)
