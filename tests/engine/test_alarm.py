import asyncio

from nsq_scheduler.engine.clock import Clock
from nsq_scheduler.engine.loop import Alarm

HOUR = 3_600_000


async def test_a_later_time_wakes_an_alarm_that_the_clock_has_stepped_past():
    clock = Clock()
    alarm, first = Alarm(clock), clock.now() + HOUR
    alarm.set(first)
    waiting = asyncio.create_task(alarm.wait())
    await asyncio.sleep(0)
    clock.advance(2 * HOUR)
    alarm.set(clock.now() + 5)
    assert await asyncio.wait_for(waiting, 10) == first
