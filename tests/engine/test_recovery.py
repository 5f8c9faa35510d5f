"""Timers that were stored while the clock ran a month ahead."""

import asyncio
import json
from contextlib import suppress
from unittest.mock import patch

import pytest

from nsq_scheduler.engine.clock import Clock, Offset
from nsq_scheduler.engine.cluster.clocks import Clocks
from nsq_scheduler.engine.engine import Engine
from nsq_scheduler.engine.loop import Alarm
from nsq_scheduler.errors import Unavailable
from nsq_scheduler.model.ordering.stamp import NS_PER_MS
from nsq_scheduler.schedules import parse_time
from tests.support.waiting import until_async

from .conftest import start

HOUR, MONTH = 3_600_000, 30 * 86_400_000
HOURLY = start("a", {"every": "1h"})


@pytest.mark.parametrize("started", ["before the jump", "during it"])
async def test_a_resume_or_a_start_plans_from_now_and_a_cancel_wins(node, started):
    timers = [HOURLY | {"id": name} for name in ("resumed", "started", "cancelled", "paused")]
    if started == "before the jump":
        await node.send(*timers)
    await node.advance(MONTH)
    await node.send(*timers)
    node.clock.advance(-MONTH)

    commands = [
        {"type": "resume", "id": "resumed"},
        timers[1],
        {"type": "cancel", "id": "cancelled"},
        {"type": "pause", "id": "paused"},
        {"type": "resume", "id": "paused"},
    ]
    assert await node.send(*commands) == ["applied"] * 5
    assert (await node.timer("cancelled"))["state"] == "cancelled"
    for name in ("resumed", "started", "paused"):
        assert parse_time((await node.timer(name))["next_at"]) - node.clock.now() <= HOUR + 10
    fires = await node.advance(HOUR + 10)
    assert sorted(fire["id"] for fire in fires) == ["paused", "resumed", "started"]


async def test_another_command_for_a_tag_lets_new_starts_have_it(node):
    await node.advance(MONTH)
    await node.send({"type": "cancel", "tag": "t"})
    node.clock.advance(-MONTH)
    await node.send({"type": "resume", "tag": "t"})
    assert await node.send(HOURLY | {"tags": ["t"]}) == ["applied"]
    assert len(await node.advance(HOUR + 10)) == 1


async def test_nothing_is_planned_or_stamped_while_it_is_not_known_which_clock_is_right(node):
    await node.send(start("a", {"after": "1h"}))
    # As when the host is a month behind the database, and nsqd's clock has yet to be read.
    agreed = node.clock.offset
    with patch.object(Clocks, "_vote"):
        node.clock.offset = agreed._replace(least=agreed.least - MONTH * NS_PER_MS)
        await node.send({"type": "resume", "id": "a"})
        with pytest.raises(Unavailable, match="clocks disagree"):
            await node.engine.intake.apply_now(b'{"type": "cancel", "tag": "t"}')
    node.clock.offset = agreed
    assert await node.advance() == []
    assert len(await node.advance(HOUR + 10)) == 1


async def test_an_alarm_does_not_sleep_for_as_long_as_the_clock_is_set_back():
    clock = Clock()
    alarm = Alarm(clock)
    alarm.set(clock.now() + 500)
    waiting = asyncio.create_task(alarm.wait())
    await asyncio.sleep(0)
    clock.advance(-MONTH)
    assert await asyncio.wait_for(waiting, 10) <= clock.now()


async def test_no_command_is_stamped_by_the_hosts_clock_before_the_others_are_read(node):
    await node.engine.stop()
    right = node.clock.offset
    clock = Clock()
    clock.offset = Offset(*(bound - MONTH * NS_PER_MS for bound in right))
    node.engine = Engine(node.engine.settings, clock)
    await node.engine.start()

    async def is_stored():
        with suppress(Unavailable):
            body = json.dumps(start("a", {"after": "1h"})).encode()
            return await node.engine.intake.apply_now(body)

    await until_async(is_stored)
    assert await node.advance() == []
    assert (await node.timer("a"))["state"] == "scheduled"
