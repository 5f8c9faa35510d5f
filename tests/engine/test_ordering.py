"""The ordering rule through the store, and what is remembered of finished timers."""

import random

import pytest

from tests.support.waiting import until_async

from .conftest import start
from .histories import KINDS, SCHEDULES, command, in_stamp_order

DAY = 86_400_000


async def test_any_order_repeats_and_batches_give_the_stamp_order_result(node):
    chance, messages, expected = random.Random(7), [], {}
    for name in map(str, range(400)):
        kinds = chance.choices([*KINDS, "cancel tag"], k=chance.randint(1, 7))
        history = [
            command(kind, n, chance.choice(SCHEDULES), chance.choice([[], [name]]))
            for n, kind in enumerate(kinds)
        ]
        expected[name] = in_stamp_order(history)
        messages += [node.stamped(c | {"tag" if "tag" in c else "id": name}) for c in history]
    messages += chance.sample(messages, len(messages) // 3)
    chance.shuffle(messages)
    while messages:
        size = chance.choice([1, 3, 30, 300])
        await node.deliver(*messages[:size])
        del messages[:size]

    found = {
        name: (timer["schedule"], timer["action"]["message"])
        if timer and timer["state"] == "scheduled"
        else None
        for name, timer in (await node.timers(expected)).items()
    }
    assert found == expected
    node.clock.advance(80 * 365 * DAY)
    await node.engine.drain(node.clock.now())
    fired = sorted(int(body) for body in node.published["out"])
    assert fired == sorted(timer[1] for timer in expected.values() if timer)


async def test_a_redelivery_after_the_fire_changes_nothing(node):
    message = node.stamped(start("a", {"after": "1m"}))
    await node.deliver(message)
    assert len(await node.advance(60_000)) == 1
    assert await node.deliver(message) == ["unchanged"]
    assert await node.advance(60_000) == []
    timer = await node.timer("a")
    assert (timer["state"], timer["runs"], timer["next_at"]) == ("done", 1, None)
    assert timer["last_fired_at"] == node.fires[0]["fired_at"]


async def test_sent_at_puts_commands_back_in_the_order_they_were_sent(node):
    now = node.clock.now()
    await node.send({"type": "cancel", "id": "a", "sent_at": now - 1000})
    assert await node.send(start("a", {"after": "1m"}, sent_at=now - 2000)) == ["stale"]


async def test_a_direct_command_outranks_stamps_from_a_clock_that_is_ahead(node):
    body, stamp, source = node.stamped(start("a", {"after": "1m"}))
    await node.deliver((body, stamp + 3600 * 10**9, source))
    (request,) = await node.engine.intake.apply_now(b'{"type": "cancel", "id": "a"}')
    assert (request.status, request.timer.state) == ("applied", "cancelled")


async def test_what_is_over_is_purged_after_keep_finished_and_nothing_else(node):
    plan = start("plan", {"every": "1s", "max_runs": 2, "misfire": "all"})
    await node.send(
        start("done", {"after": "1s"}, tags=["x"]),
        start("cancelled", {"after": "1s"}, tags=["y"]),
        {"type": "cancel", "tag": "y"},
        {"type": "cancel", "id": "never started"},
        start("paused", {"after": "1s"}, paused=True),
        start("far", {"after": "30d"}, tags=["x"]),
        plan,
    )
    await node.advance(5000)

    async def stored(table):
        return sorted(row[0].decode() for row in await node.sql(f"SELECT id FROM {table}"))

    await node.advance(6 * DAY)
    assert len(await stored("scheduler")) == 6
    await node.advance(2 * DAY)

    async def purged():
        node.engine.sweep.wake_all()
        return (b"y",) not in await node.sql("SELECT tag FROM scheduler_tag_orders")

    await until_async(purged)
    assert await stored("scheduler") == ["far", "paused", "plan"]
    assert await stored("scheduler_tags") == ["far"]
    assert await node.send(plan) == ["unchanged"]


@pytest.mark.parametrize("subject", [{"id": "a"}, {"tag": "t"}])
async def test_a_pause_during_an_outage_keeps_the_fires_owed_before_it(node, subject):
    await node.go_to("2045-01-01T00:30Z")
    await node.send(start("a", {"cron": "0 * * * *", "misfire": "all"}, tags=["t"]))
    # Stamped at 03:30 and 04:36, and so applied before any of the times between has fired.
    minute_ns, waiting = 60 * 10**9, []
    for kind, minutes in (("resume", 246), ("pause", 180)):
        body, now_ns, source = node.stamped({"type": kind} | subject)
        waiting.append((body, now_ns + minutes * minute_ns, source))
    await node.deliver(*waiting)

    fires = await node.go_to("2045-01-01T05:01Z")
    assert [fire["due_at"][11:16] for fire in fires] == ["01:00", "02:00", "03:00", "05:00"]
    assert (await node.timer("a"))["missed"] == 0
