"""Timers that were stored while the clock ran a month ahead."""

import pytest

from nsq_scheduler.schedules import parse_time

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
