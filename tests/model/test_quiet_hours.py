"""A late time that waits for its window. The clock begins at 08:00 UTC."""

from nsq_scheduler.model.timers import progress, recovery
from nsq_scheduler.model.timers.timer import Timer

from .helpers import HOUR, T0, fire, stamp, start, trigger

DAY = 24 * HOUR
NIGHT_SECONDS = 15 * 3600


def due_at_nine():
    timer = Timer("a")
    start(timer, 0, {"after": "1h", "window": {"hours": "08:00-21:00"}})
    return timer


def test_it_is_not_claimed_again_until_the_horizon_reaches_its_trigger():
    timer, asked = due_at_nine(), stamp(NIGHT_SECONDS).received
    trigger(timer, NIGHT_SECONDS)
    assert progress.take_due(timer, asked - 1000, asked, 10) == []
    assert progress.wakes_at(timer) == asked
    assert [each.manual for each in fire(timer, NIGHT_SECONDS)] == [True]
    assert progress.wakes_at(timer) == T0 + DAY


def test_a_wait_that_began_while_the_clocks_ran_ahead_is_repaired():
    timer = due_at_nine()
    assert fire(timer, 400 * 86_400 + NIGHT_SECONDS) == []
    assert progress.wakes_at(timer) == T0 + 401 * DAY
    recovery.plan_from_now(timer, T0 + 1000)
    assert progress.wakes_at(timer) == T0 + HOUR
