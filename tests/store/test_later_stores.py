"""Stores at revisions 0002 and 0003 open whole and go on."""

import pytest

from nsq_scheduler.model.run_views import show_run
from nsq_scheduler.model.runs.filter import RunFilter, Span
from nsq_scheduler.queries.timers import Queries
from nsq_scheduler.schedules import parse_time
from tests.engine.conftest import Node, start
from tests.support.waiting import until_async

from .old_store import WRITTEN_AT, load

pytestmark = pytest.mark.not_on_postgres


@pytest.fixture
async def node(sql_url, dump):
    await load(sql_url, dump=dump)
    node = Node(sql_url)
    node.clock.advance(parse_time(WRITTEN_AT) - node.clock.now())
    await node.start(task_modules="tests.engine.tasks")
    await node.advance()
    yield node
    await node.close()


async def runs(node, **wanted):
    found, _ = await node.engine.run_search.page(RunFilter(**wanted), Span(), 20)
    return sorted((show_run(run, for_writer=True) for run in found), key=lambda run: run["id"])


async def states(node, timer):
    return [run["state"] for run in await runs(node, timer=timer)]


@pytest.mark.parametrize("dump", ["0002", "0003"])
async def test_its_runs_read_and_go_on_and_its_timers_fire(node):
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


@pytest.mark.parametrize("dump", ["0002-timers", "0003"])
async def test_its_timers_keep_their_commands_history_and_payloads(node):
    expected = {
        "long": "scheduled",
        "reset": "scheduled",
        "rule": "scheduled",
        "paused": "paused",
        "tag-paused": "paused",
        "cancelled": "cancelled",
        "tag-cancelled": "cancelled",
        "used-up": "done",
    }
    timers = await node.timers(list(expected))
    assert {name: timer["state"] for name, timer in timers.items()} == expected
    queries, now = Queries(node.engine.store), node.clock.now()
    _, fires = await queries.history(await queries.timer("used-up"), now)
    assert len(fires) == 25
    late = start("cancelled", {"after": "1s"}, sent_at="2027-01-14T08:00:00Z")
    resumes = {"type": "resume", "id": "paused"}, {"type": "resume", "tag": "held"}
    assert await node.send(late, *resumes) == ["stale", "applied", "applied"]

    fires = await node.go_to("2027-02-03T00:00:00Z")
    due = [(fire["id"], fire["due_at"]) for fire in fires if fire["id"] in expected]
    names = "paused", "reset", "rule", "tag-paused"
    assert sorted(due) == [(name, "2027-02-01T12:00:00.000Z") for name in names]
    assert node.published["long"] == [b"x" * 8200]


@pytest.mark.parametrize(("store_kind", "dump"), [("sqlite", "0003")])
async def test_what_record_format_2_added_is_kept(node):
    assert (await node.timer("owned"))["owner"] == "billing"
    late = start("erased", {"after": "1s"}, sent_at="2027-01-14T08:00:00Z")
    reset = start("capped", {"after": "19d", "max_wait": "19d"})
    assert await node.send(late, reset) == ["stale", "applied"]
    fires = {fire["id"]: fire for fire in await node.go_to("2027-02-03T12:00:00Z")}
    assert fires["capped"]["due_at"].startswith("2027-02-02T09:00")
    assert fires["windowed"]["due_at"].startswith("2027-02-01T08:00")
    assert "4bf92f3577b34da6a3ce929d0e0e4736" in fires["traced"]["traceparent"]


@pytest.mark.parametrize("dump", ["0003-format-3"])
async def test_what_record_format_3_added_is_kept(node):
    """A plain record that names the tag of its cancel, and a payload at the end of a record."""
    queries = Queries(node.engine.store)
    commands, _ = await queries.history(await queries.timer("tag-cancelled"), node.clock.now())
    assert [(each.kind, each.tag, each.author.by) for _, each in commands] == [
        ("started", "", ""),
        ("cancelled", "gone", "dana"),
    ]
    fires = await node.go_to("2027-02-03T00:00:00Z")
    assert sorted((fire["id"], fire["due_at"]) for fire in fires) == [
        ("full", "2027-02-01T12:00:00.000Z"),
        ("plain", "2027-02-01T12:00:00.000Z"),
    ]
    await node.go_to("2027-02-20T00:00:00Z")
    assert node.published["tail"] == [b"<" + b"x" * 998 + b">"] * 2
