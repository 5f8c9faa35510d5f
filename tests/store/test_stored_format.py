"""A store that an earlier version wrote opens, reads and fires as it did."""

import json

import pytest

from nsq_scheduler.model.run_views import show_run
from nsq_scheduler.model.runs.filter import RunFilter, Span
from nsq_scheduler.model.runs.run import RunState
from nsq_scheduler.schedules import parse_time
from tests.engine.conftest import Node, start
from tests.support.waiting import until_async

from .old_store import WRITTEN_AT, load

pytestmark = pytest.mark.not_on_postgres


@pytest.fixture
async def node(sql_url, tmp_path):
    await load(sql_url)
    script = tmp_path / "report"
    script.write_text('#!/bin/sh\necho "$TIMER_ID $TIMER_DUE_AT"\n')
    script.chmod(0o755)
    node = Node(sql_url)
    node.clock.advance(parse_time(WRITTEN_AT) - node.clock.now())
    await node.start(scripts_dir=str(tmp_path))
    await node.advance()
    yield node
    await node.close()


async def runs(node):
    found, _ = await node.engine.run_search.page(RunFilter(), Span(), 10)
    shown = [show_run(run, for_writer=True) for run in found]
    return {run["timer_id"]: (run["state"], run["attempts"], run["output"]) for run in shown}


def ids(fires):
    return sorted(fire["id"] for fire in fires)


async def test_its_timers_and_runs_read_as_they_did(node):
    expected = {
        "one-shot": ("scheduled", "2027-01-14T12:00:00.000Z", 0),
        "edited": ("scheduled", "2027-01-14T13:00:00.000Z", 0),
        "standby": ("scheduled", "2027-01-14T11:00:00.000Z", 0),
        "triggered": ("scheduled", "2027-01-30T12:00:00.000Z", 0),
        "repeating": ("scheduled", "2027-02-13T09:30:00.000Z", 1),
        "business": ("scheduled", "2027-01-19T14:00:00.000Z", 0),
        "paused": ("paused", "2027-01-14T12:00:00.000Z", 0),
        "tag-paused": ("paused", "2027-01-14T12:00:00.000Z", 0),
        "waiting": ("scheduled", None, 1),
        "retrying": ("scheduled", None, 1),
        "done": ("done", None, 1),
        "used-up": ("done", None, 2),
        "failed": ("failed", None, 1),
        "cancelled": ("cancelled", None, 0),
        "tag-cancelled": ("cancelled", None, 0),
    }
    timers = await node.timers(list(expected))
    assert {name: (t["state"], t["next_at"], t["runs"]) for name, t in timers.items()} == expected
    assert timers["tag-paused"]["tags"] == ["held", "é"]
    assert timers["edited"]["action"]["message"] == {"v": 2}
    assert timers["business"]["schedule"]["business_days"]["holidays"] == "US"
    assert timers["failed"]["error"] == "exit status 1"
    assert await node.timer("unstarted") is None
    webhook = (await node.timer("webhook"))["action"]
    assert (webhook["url"], webhook["message"]) == ("https://example.com/hook", {"n": 1})
    assert webhook["headers"]["X-Key"] != "secret"
    assert await runs(node) == {
        "failed": ("failed", 1, "disk full\n"),
        "retrying": ("waiting", 1, "disk full\n"),
        "waiting": ("waiting", 0, None),
    }


async def test_what_was_pending_goes_on(node, tmp_path):
    await node.send({"type": "cancel", "id": "webhook"})
    assert ids(node.fires) == ["triggered"]
    assert [json.loads(body)["id"] for body in node.published["events"]] == ["notifying"]

    await node.start(scripts_dir=str(tmp_path), node_roles="worker")
    assert ids(await node.go_to("2027-01-14T12:30:00Z")) == ["one-shot", "standby"]
    assert node.published["raw"] == [b"\0\xff\n"]
    assert await runs(node) == {
        "failed": ("failed", 1, "disk full\n"),
        "retrying": ("succeeded", 2, "retrying 2027-01-14T09:30:00.000Z\n"),
        "waiting": ("succeeded", 1, "waiting 2027-01-14T09:30:00.000Z\n"),
    }

    await node.send({"type": "resume", "id": "paused"}, {"type": "resume", "tag": "held"})
    fires = await node.go_to("2027-02-14T00:00:00Z")
    assert ids(fires) == [
        *("business", "edited", "notifying", "paused"),
        *("repeating", "tag-paused", "triggered"),
    ]


async def test_a_failed_run_outlasts_the_purge_and_can_be_retried(node):
    await node.send({"type": "cancel", "id": "webhook"})
    await node.go_to("2027-02-01T00:00:00Z")

    async def purged():
        node.engine.sweep.wake_all()
        return await node.timer("done") is None

    await until_async(purged)
    failed, _ = await node.engine.by_hand.select("retry", RunFilter((RunState.FAILED,)), Span())
    assert await node.engine.by_hand.many(failed) == 1
    await node.advance()
    assert (await runs(node))["failed"] == ("succeeded", 2, "failed 2027-01-14T09:30:00.000Z\n")


async def test_it_remembers_the_commands_that_it_has_seen(node):
    def late(command):
        return node.stamped(command | {"sent_at": "2027-01-14T08:00:00Z"})

    assert await node.deliver(late(start("unstarted", {"after": "1s"}))) == ["stale"]
    plan = {"every": "10m", "max_runs": 2, "misfire": "all"}
    assert await node.send(start("used-up", plan)) == ["unchanged"]

    cancel = {"type": "cancel", "id": "standby", "sent_at": "2027-01-14T09:30:00Z"}
    assert await node.send(cancel) == ["applied"]
    assert (await node.timer("standby"))["next_at"] == "2027-01-14T14:00:00.000Z"
