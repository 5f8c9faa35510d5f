"""A bug that strikes one timer among a thousand, at any stage, harms none of the others."""

import json
import pkgutil
from collections import Counter

import pytest

from tests.support.waiting import until_async

from .conftest import running_node, start

HOUR = 3_600_000
TASKS = "tests.engine.tasks"
VICTIM = "t617"
NAMES = [f"t{number}" for number in range(1000)]
OTHERS = Counter(set(NAMES) - {VICTIM})


def is_victim(timer):
    return timer.id == VICTIM


#: A function, and from its arguments whether the victim is passing through it.
TAKING_IN = {
    "model.timers.plain:Plain.fires_at": lambda plain: plain.stamp.source == b"%016x" % 617,
    "engine.intake.plain:show_timer": lambda timer, *_: is_victim(timer),
    "engine.events:Events.event": lambda _, timer_id, *a, **k: timer_id == VICTIM,
    "store.timers.writes:Timers.add_plain": lambda _, starts: VICTIM in starts,
}
FIRING = {
    "model.timers.plain:Plain.fire": lambda _, timer_id, now: timer_id == VICTIM,
    "model.fire:Fire.body": lambda fire, _: fire.timer_id == VICTIM,
    # After nsqd has confirmed the whole batch.
    "engine.events:Events.event": lambda _, timer_id, notify, name, *a, **k: (
        timer_id == VICTIM and name == "task:success"
    ),
}
#: These are reached only by full timers, and so the starts are given a note.
FULL_TAKING_IN = {
    "model.commands.parser:read_fields": lambda text: f'"{VICTIM}"'.encode() in text,
    "model.timers.merge:apply": lambda timer, _: is_victim(timer),
    "engine.intake.full:show_timer": lambda timer, *_: is_victim(timer),
    "store.timers.writes:encode": is_victim,
}
FULL_FIRING = {"model.timers.progress:take_due": lambda timer, *a, **k: is_victim(timer)}
#: These also strike the attempt to mark the timer as failed.
FIRING_FOR_GOOD = {
    "store.timers.reads:stored_row": lambda _, key, *a: key == VICTIM.encode(),
    "engine.committer:TimerTransaction.announce_ending": lambda _, row: is_victim(row.timer),
}
RUNNING = {
    "engine.runs.leasing:Leasing._is_too_late": lambda _, run, *a: run.timer_id == VICTIM,
    "model.runs.run:Run.end_attempt": lambda run, *_: run.timer_id == VICTIM,
}


@pytest.fixture
async def node(tmp_path):
    url = f"sqlite:///{tmp_path}/timers.db"
    # No sweep comes to the rescue.
    async with running_node(url, events_topic="events", poll_every=HOUR) as node:
        yield node


@pytest.fixture
def sabotage(monkeypatch):
    def sabotage(place, strikes, kind=OSError):
        place = f"nsq_scheduler.{place}"
        real = pkgutil.resolve_name(place)

        def faulty(*arguments, **options):
            if strikes(*arguments, **options):
                raise kind("injected")
            return real(*arguments, **options)

        monkeypatch.setattr(place.replace(":", "."), faulty)

    return sabotage


async def start_all(node, full=False):
    fields = {"reply_to": "replies"} | ({"note": "full"} if full else {})
    return await node.send(*(start(name, {"after": "1h"}, **fields) for name in NAMES))


async def others_fire_once(node):
    node.clock.advance(HOUR + 10)
    node.engine.sweep.wake_all()
    await others_have_succeeded(node)
    assert Counter(fire["id"] for fire in node.fires if fire["id"] != VICTIM) == OTHERS
    assert Counter(events(node, "task:success")) == OTHERS
    assert not node.engine.problems


async def others_have_succeeded(node):
    def count():  # It parses nothing, since it shares its event loop with the node.
        successes = [body for body in node.published["events"] if b"task:success" in body]
        return len(successes) - b"".join(successes).count(f'"{VICTIM}"'.encode())

    await until_async(lambda: count() >= len(OTHERS), 30)


def events(node, name):
    bodies = [body for body in node.published["events"] if name.encode() in body]
    return [event["id"] for event in map(json.loads, bodies) if event["id"] != VICTIM]


@pytest.mark.parametrize("stage", TAKING_IN | FULL_TAKING_IN)
async def test_a_command_that_meets_a_bug_is_rejected(node, sabotage, stage):
    sabotage(stage, (TAKING_IN | FULL_TAKING_IN)[stage])
    await start_all(node, full=stage in FULL_TAKING_IN)
    statuses = {r["id"]: r["status"] for r in map(json.loads, node.published["replies"])}
    assert statuses == dict.fromkeys(NAMES, "applied") | {VICTIM: "rejected"}
    assert len(node.published["scheduler.rejected"]) == 1
    await others_fire_once(node)


async def test_a_reply_that_meets_a_bug_is_left_out(node, sabotage):
    sabotage("model.commands.request:Request.reply", lambda request: request.id == VICTIM)
    assert set(await start_all(node)) == {"applied"}
    assert Counter(json.loads(body)["id"] for body in node.published["replies"]) == OTHERS


async def test_a_cancel_that_meets_a_bug_still_wins(node, sabotage, monkeypatch):
    await start_all(node, full=True)
    sabotage("model.timers.merge:apply", FULL_TAKING_IN["model.timers.merge:apply"], RuntimeError)
    await node.send({"type": "cancel", "id": VICTIM})
    await others_fire_once(node)
    monkeypatch.undo()
    await node.advance(10_000)
    assert len(node.fires) == len(OTHERS)
    assert (await node.timer(VICTIM))["state"] == "cancelled"


@pytest.mark.parametrize("stage", FIRING | FULL_FIRING)
async def test_a_timer_that_meets_a_bug_as_it_fires_has_failed(node, sabotage, stage):
    await start_all(node, full=stage in FULL_FIRING)
    sabotage(stage, (FIRING | FULL_FIRING)[stage], RuntimeError)
    await others_fire_once(node)
    timer = await node.timer(VICTIM)
    assert timer["state"] == "failed"
    assert "RuntimeError" in timer["error"]


@pytest.mark.parametrize("stage", FIRING_FOR_GOOD)
async def test_a_timer_that_cannot_even_be_failed_is_passed_over(node, sabotage, stage):
    await start_all(node, full=True)
    sabotage(stage, FIRING_FOR_GOOD[stage])
    await others_fire_once(node)
    await node.send(start("later", {"after": 0}))
    await until_async(lambda: "later" in events(node, "task:success"))
    assert sum(fire["id"] == VICTIM for fire in node.fires) <= 1


async def test_a_damaged_row_of_the_outbox_holds_up_no_other(node):
    await node.sql("INSERT INTO scheduler_outbox (messages, at) VALUES (x'c1', 0)")
    await start_all(node)
    await others_fire_once(node)
    kept = "SELECT messages FROM scheduler_outbox WHERE messages = x'c1'"
    assert await node.sql(kept) == [(b"\xc1",)]


@pytest.mark.parametrize("stage", RUNNING)
async def test_a_run_that_meets_a_bug_holds_up_no_other(node, sabotage, stage):
    await node.start(events_topic="events", poll_every=HOUR, task_modules=TASKS)
    call = {"type": "call", "name": "plain"}
    await node.send(*(start(name, {"after": "1h"}, action=call) for name in NAMES))
    sabotage(stage, RUNNING[stage])
    node.clock.advance(HOUR + 10)
    node.engine.sweep.wake_all()
    await others_have_succeeded(node)
    assert Counter(events(node, "task:start")) == Counter(events(node, "task:success")) == OTHERS
