import json

import pytest

from tests.support.waiting import until_async

from .conftest import start

HOUR = 3_600_000


async def walked(node):
    async def nothing_pending():
        return not await node.sql("SELECT tag FROM scheduler_tag_orders WHERE pending > 0")

    await until_async(nothing_pending, 60)


async def test_pause_resume_and_cancel_reach_every_timer_of_a_tag_and_no_other(node):
    await node.send(
        *(start(f"a{n}", {"every": "1h"}, tags=["a", "both"]) for n in range(600)),
        *(start(f"b{n}", {"every": "1h"}, tags=["A", "both"]) for n in range(10)),
    )
    await node.send({"type": "pause", "tag": "a"})
    assert len(await node.advance(HOUR + 1000)) == 10
    await walked(node)
    await node.send({"type": "resume", "tag": "a"})
    await walked(node)
    assert await node.advance() == []
    assert len(await node.advance(HOUR)) == 610
    await node.send({"type": "cancel", "tag": "both"})
    assert await node.advance(HOUR) == []
    await walked(node)
    assert await node.sql("SELECT id FROM scheduler WHERE lane = 0") == []


async def test_a_cancel_by_tag_spares_later_starts_and_timers_that_left_the_tag(node):
    await node.send(start("left", {"after": "1h"}, tags=["t"]))
    leaves = node.stamped(start("left", {"after": "1h"}))
    overtaken = node.stamped(start("overtaken", {"after": "1h"}, tags=["t"]))
    await node.send({"type": "cancel", "tag": "t"})
    await walked(node)
    assert await node.deliver(leaves, overtaken) == ["applied", "stale"]
    await node.send(start("later", {"after": "1h"}, tags=["t"]))
    assert sorted(fire["id"] for fire in await node.advance(HOUR + 10)) == ["later", "left"]


async def test_an_array_with_tag_commands_applies_in_order(node):
    array = [
        start("a", {"after": "1h"}, tags=["t"]),
        {"type": "cancel", "tag": "t"},
        start("b", {"after": "1h"}, tags=["t"]),
    ]
    assert await node.send(array) == ["applied"] * 3
    assert [fire["id"] for fire in await node.advance(HOUR + 10)] == ["b"]


async def test_many_small_tags_and_a_large_one_are_all_walked(node, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.engine.upkeep.tag_walker.BATCH_TIMERS", 50)
    await node.send(*(start(n, {"after": "1h"}, tags=[f"own-{n}"]) for n in range(700)))
    await node.send(*(start(f"x{n}", {"after": "1h"}, tags=["large"]) for n in range(700)))
    await node.send(
        *({"type": "cancel", "tag": t} for t in ["large", *(f"own-{n}" for n in range(699))])
    )
    await walked(node)
    assert await node.sql("SELECT id FROM scheduler WHERE lane = 0") == [(b"699",)]


def test_none_of_a_huge_tag_fires_after_the_reply_while_other_timers_go_on(mysql_service):
    service = mysql_service
    service.daemon()
    service.daemon()
    noise = service.tap(f"{service.topic}.noise")
    action = {"type": "publish", "topic": f"{service.topic}.noise", "text": "x"}
    crowd = [
        service.start(n, {"every": "2s"}, tags=["crowd"], action=action) for n in range(20_000)
    ]
    service.send(*(crowd[at : at + 1000] for at in range(0, len(crowd), 1000)))
    noise.wait(1000, 60)

    replies = service.tap(f"{service.topic}.done")
    service.send({"type": "cancel", "tag": "crowd", "reply_to": f"{service.topic}.done"})
    replied_ns = replies.wait(1, 60)[0].timestamp_ns
    service.fired_by(replied_ns // 10**6 + 2500)
    assert max(message.timestamp_ns for message in noise.messages) < replied_ns


async def test_a_direct_array_keeps_its_order_around_a_command_by_tag(node):
    timer = start("a", {"after": "1h"}, tags=["t"])
    await node.send(timer)
    await node.engine.intake.apply_now(json.dumps([timer, {"type": "cancel", "tag": "t"}]).encode())
    assert (await node.timer("a"))["state"] == "cancelled"


@pytest.mark.parametrize("kind", ["pause", "cancel"])
async def test_a_tag_that_is_added_later_does_not_bring_its_old_commands(node, kind):
    await node.send(start("a", {"every": "1h"}))
    await node.advance(HOUR + 10)
    await node.send({"type": kind, "tag": "t"})
    for _ in range(2):
        await node.send(start("a", {"every": "1h"}, tags=["t"]))
    assert [fire["run"] for fire in await node.advance(HOUR)] == [2]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_pause_and_resume_by_tag_that_arrive_together_drop_the_times_between(node, order):
    await node.send(start("a", {"every": "1h"}, tags=["t"]))
    await node.engine.firing.stop()  # As when the daemon is down.
    pause = node.stamped({"type": "pause", "tag": "t"})
    node.clock.advance(3 * HOUR + 10)
    await node.deliver(*[pause, node.stamped({"type": "resume", "tag": "t"})][::order])
    await node.start()
    assert await node.advance() == []
    assert len(await node.advance(HOUR)) == 1


async def test_a_resume_by_tag_reaches_a_timer_whose_later_change_of_tags_overtook_it(node):
    await node.send(start("a", {"after": "1h"}, tags=["suspended"], paused=True))
    resume = node.stamped({"type": "resume", "tag": "suspended"})
    await node.send({"type": "modify", "id": "a", "tags": []})
    await node.deliver(resume)
    await walked(node)
    assert len(await node.advance(HOUR + 10)) == 1
    counted = await node.engine.store.transact(lambda s: s.search.count(None, 9, "suspended", ""))
    assert not any(counted[0].values())
    await node.until_purged("scheduler_tags")
