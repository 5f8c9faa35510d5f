"""Cancels that were sent in time, and arrive after the timer has made runs."""

import pytest

from nsq_scheduler.model.runs.run import Route, Run, RunState
from nsq_scheduler.model.timers.timer import Timer
from tests.engine.conftest import Node, start
from tests.model import helpers as model

MINUTE = 60_000


@pytest.fixture
async def node(tmp_path):
    node = Node(f"sqlite:///{tmp_path}/timers.db")
    await node.start(http_allow="127.0.0.1")
    yield node
    await node.close()


@pytest.mark.parametrize("overlap", ["queue", "allow"])
async def test_one_between_two_starts_calls_off_only_the_older_run(node, receiver, overlap):
    old, new = receiver.endpoint(500), receiver.endpoint(500, 200)
    options = {"retry": {"delay": "10m"}, "overlap": overlap}
    await node.send(start("a", {"after": "1s"}, action=old.action(**options)))
    await node.advance(MINUTE)
    cancel = node.stamped({"type": "cancel", "id": "a"})
    await node.send(start("a", {"after": "2s"}, action=new.action(**options)))
    await node.advance(MINUTE)
    await node.deliver(cancel)
    for _ in range(3):
        await node.advance(20 * MINUTE)
    assert (len(old.requests), len(new.requests)) == (1, 2)
    assert (await node.timer("a"))["state"] == "done"


async def test_a_start_for_the_same_time_makes_up_for_the_run_called_off(node, receiver):
    endpoint = receiver.endpoint(500, 200)
    action = endpoint.action(retry={"delay": "10m"})
    command = start("a", {"at": node.clock.now() + MINUTE}, action=action)
    await node.send(command)
    late = node.stamped({"type": "cancel", "id": "a"}), node.stamped(command)
    await node.advance(2 * MINUTE)
    await node.deliver(*late)
    await node.advance(20 * MINUTE)
    assert len(endpoint.requests) == 2


def test_one_sent_before_the_final_failure_rules_out_a_retry():
    timer = Timer("a")
    model.start(timer, 0, {"after": "1s"})
    timer.work.busy = True
    [fire] = model.fire(timer, 1)
    run = Run.of(fire, timer, Route("http"), RunState.FAILED, fire.fired_at)
    timer.work.busy, timer.work.has_failed_runs, timer.progress.error = False, True, "HTTP 404"
    model.fire(timer, 5)
    assert timer.state == "failed"
    assert model.cancel(timer, 4) == "applied"
    assert run.is_disowned(timer)
