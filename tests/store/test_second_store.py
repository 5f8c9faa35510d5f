"""A store that release 0.2.0 wrote, at revision 0002, opens whole and goes on."""

import pytest

from nsq_scheduler.model.run_views import show_run
from nsq_scheduler.model.runs.filter import RunFilter, Span
from nsq_scheduler.schedules import parse_time
from tests.engine.conftest import Node
from tests.support.waiting import until_async

from .old_store import WRITTEN_AT, load

pytestmark = pytest.mark.not_on_postgres


@pytest.fixture
async def node(sql_url):
    await load(sql_url, revision="0002")
    node = Node(sql_url)
    node.clock.advance(parse_time(WRITTEN_AT) - node.clock.now())
    await node.start(task_modules="tests.engine.tasks")
    await node.advance()
    yield node
    await node.close()


async def runs(node, **wanted):
    found, _ = await node.engine.run_search.page(RunFilter(**wanted), Span(), 20)
    return sorted(map(show_run, found), key=lambda run: run["id"])


async def states(node, timer):
    return [run["state"] for run in await runs(node, timer=timer)]


async def test_its_runs_read_as_they_did_and_its_dismissal_goes_on(node):
    async def is_dismissed():
        return await states(node, "to-dismiss") == ["dismissed"]

    await until_async(is_dismissed)
    assert await states(node, "failed") == ["failed"]
    [webhook] = await runs(node, path="/a/hook")
    assert (webhook["timer_id"], webhook["path"]) == ("webhook", "/a/hook")
    stuck = {run["timer_id"]: run for run in await runs(node) if run["retrying"]}
    assert stuck.keys() == {"throttled", "held", "held-limited"}
    assert stuck["held"]["held_until"].startswith("2027-01-14T10:01")
    assert stuck["throttled"]["next_attempt_at"].startswith("2027-01-15T09:05")
    queues = await node.engine.store.transact(lambda s: s.runs.open_runs(["backfilled"]))
    assert [run.queue for run in queues["backfilled"]] == [("", True)] * 3


async def test_its_timers_fire_and_its_runs_are_made(node):
    await node.start(task_modules="tests.engine.tasks", node_roles="worker")
    fires = await node.go_to("2027-01-14T12:31:00Z")
    assert sorted(fire["id"] for fire in fires) == ["plain-after", "plain-at", "repeating"]
    assert (await node.timer("fired"))["state"] == "done"
    assert await states(node, "backfilled") == ["succeeded"] * 3
    assert [await states(node, name) for name in ("held", "held-limited", "throttled")] == [
        ["succeeded"],
        ["succeeded"],
        ["waiting"],
    ]
    await node.go_to("2027-01-15T09:06:00Z")
    assert await states(node, "throttled") == ["succeeded"]
