"""One bad or huge timer harms no other."""

import gc
import json

from nsq_scheduler.model.commands.request import Request
from nsq_scheduler.model.timers import record
from nsq_scheduler.model.timers.timer import Timer
from nsq_scheduler.schedules import Schedule
from nsq_scheduler.store.timers import records
from nsq_scheduler.store.timers.purge import PurgeCursor
from tests.support.waiting import until_async

from .conftest import start

HOUR = 3_600_000


async def test_an_unreadable_row_is_set_aside_whole_and_can_be_replaced(node):
    await node.send(
        *(start(name, {"after": "1h"}) for name in ("a", "junk", "zone", "action", "z"))
    )
    await node.sql("UPDATE scheduler SET short_record = x'c1ff00' WHERE id = x'6a756e6b'")
    for name, part, value in [
        ("zone", "schedule", Schedule(cron="* * * * *", timezone="Mars/Olympus")),
        ("action", "action", '{"type":"publish","topic":"no good"}'),
    ]:
        where = f"WHERE id = x'{name.encode().hex()}'"
        timer = record.decode(
            name, (await node.sql(f"SELECT short_record FROM scheduler {where}"))[0][0]
        )
        setattr(timer.definition, part, value)
        await node.sql(
            f"UPDATE scheduler SET short_record = x'{record.encode(timer).hex()}' {where}"
        )

    assert [fire["id"] for fire in await node.advance(HOUR + 10)] == ["a", "z"]
    for timer in (await node.timers(["junk", "zone", "action"])).values():
        assert timer["state"] == "failed"
        assert "cannot be read" in timer["error"]
    assert await node.sql("SELECT short_record FROM scheduler WHERE id = x'6a756e6b'") == [
        (b"\xc1\xff\0",)
    ]

    again = [start(name, {"after": "1h"}) for name in ("junk", "zone", "action")]
    assert await node.send(*again) == ["applied"] * 3
    assert len(await node.advance(HOUR + 10)) == 3


async def test_ids_and_tags_are_compared_byte_for_byte(node):
    names = ["a", "A", "á", "a ", " a", "😀", "😁", "a\0", "'; --", "%s \\", "é" * 200, "😀" * 200]
    await node.send(*(start(name, {"after": "1h"}, tags=[name]) for name in [*names, 42]))
    assert await node.send({"type": "cancel", "id": "42"}) == ["applied"]
    await node.send({"type": "cancel", "tag": "a"})
    assert sorted(fire["id"] for fire in await node.advance(HOUR + 10)) == sorted(names[1:])


async def test_large_timers_are_handled_a_few_at_a_time(node, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 300_000)
    action = {"type": "publish", "topic": "big"}
    big = [
        start(f"big-{n}", {"after": "1h"}, action=action | {"text": f"{n:02}" * 50_000}, tags=["t"])
        for n in range(40)
    ]
    await node.send(*big, *(start(f"small-{n}", {"after": "1h"}, tags=["t"]) for n in range(40)))
    await node.send(*({"type": "cancel", "id": f"big-{n}"} for n in range(20)))
    await node.send({"type": "pause", "tag": "t"})
    assert await node.advance(HOUR + 10) == []
    await node.send({"type": "resume", "tag": "t"})
    await until_async(lambda: len(node.published["big"]) + len(node.published["out"]) == 60)
    assert sorted(node.published["big"]) == [b"%02d" % n * 50_000 for n in range(20, 40)]


async def test_a_message_that_nsqd_can_never_take_fails_alone(node):
    await node.start(nsq_max_msg_size=2000)
    fits_only_without_meta = start("huge", {"after": "1h"})
    fits_only_without_meta["action"]["message"] = {"text": "x" * 1950}
    await node.send(
        start("a", {"after": "1h"}), fits_only_without_meta, start("z", {"after": "1h"})
    )
    assert [fire["id"] for fire in await node.advance(HOUR + 10)] == ["a", "z"]
    timer = await node.timer("huge")
    assert timer["state"] == "failed"
    assert "2000" in timer["error"]
    (notice,) = map(json.loads, node.published["scheduler.failed"])
    assert (notice["id"], notice["run"]["state"]) == ("huge", "failed")


async def test_a_refused_event_becomes_a_failed_run_that_can_be_retried(node):
    await node.start(nsq_max_msg_size=256, events_topic="events")
    name = "é" * 150  # It makes every event too long.
    await node.send(start(name, {"after": "1h"}))
    await node.advance()
    [(run_id, timer_id)] = await node.sql(
        "SELECT id, timer_id FROM scheduler_runs ORDER BY id LIMIT 1"
    )
    timer = await node.timer(timer_id.decode())
    assert (timer["state"], timer["action"]["message"]["id"]) == ("failed", name)
    assert "256" in timer["error"]
    # The notice of that is too long as well. There it ends.
    assert await node.sql("SELECT COUNT(*) FROM scheduler_runs") == [(2,)]

    await node.start(events_topic="events")
    await node.engine.by_hand.one("retry", run_id)
    await node.advance(10)
    assert ("timer:started", name) in [
        (event["event"], event["id"]) for event in map(json.loads, node.published["events"])
    ]


async def test_each_of_many_large_replies_shows_its_timer(node):
    action = {"type": "publish", "topic": "big", "text": "x" * 500_000}
    await node.send(start("big", {"after": "1h"}, action=action))
    await node.send(*[{"type": "pause", "id": "big", "reply_to": "replies"}] * 30)
    await until_async(lambda: len(node.published["replies"]) >= 30)
    assert [len(body) > 500_000 for body in node.published["replies"]] == [True] * 30

    pauses = json.dumps([{"type": "pause", "id": "big"}] * 100).encode()
    assert {request.timer for request in await node.engine.intake.apply_now(pauses)} == {None}


async def test_a_timer_is_kept_for_its_failed_run_after_it_has_been_started_again(node):
    await node.start(nsq_max_msg_size=2000)
    refused = start("a", {"after": 0})
    refused["action"]["message"] = {"text": "x" * 1950}
    for command in (refused, start("a", {"after": 0})):
        await node.send(command)
        await node.advance(10)
    assert len(node.fires) == 1
    await node.engine.store.transact(
        lambda s: s.purge.timers(node.clock.now() + HOUR, 10, PurgeCursor())
    )
    assert await node.sql("SELECT id FROM scheduler") == [(b"a",)]


async def test_commands_and_timers_are_freed_without_the_cycle_collector(node):
    """It runs seldom, so a cycle would pile up payloads and then stop the daemon for 20 ms."""
    gc.collect()
    gc.disable()
    try:
        await node.send(*(start(f"freed-{n}", {"after": "1h"}, tags=["t"]) for n in range(3)))
        await node.send({"type": "cancel", "id": "freed-0"}, {"type": "pause", "tag": "other"})
        assert len(await node.advance(HOUR + 10)) == 2
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, Request | Timer)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
