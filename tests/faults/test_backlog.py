import time

from nsq_scheduler.bus.subscription import Gap
from nsq_scheduler.consumers.backlog import Backlog

NOW = 1_800_000_000_000


def test_a_connection_lost_in_a_backlog_holds_timers_as_old_as_the_backlog():
    backlog, moment = Backlog(), time.monotonic()
    backlog.suspect()
    gaps = [Gap(moment, moment + 60)]
    backlog.lost(NOW, gaps)
    backlog.disconnected()
    assert backlog.caught_up_to(NOW, gaps) == 0
    assert backlog.caught_up_to(NOW, []) == NOW


def test_a_connection_lost_when_caught_up_holds_only_later_timers():
    backlog, moment = Backlog(), time.monotonic()
    gaps = [Gap(moment, moment + 60)]
    backlog.lost(NOW, gaps)
    assert NOW - 10_000 < backlog.caught_up_to(NOW, gaps) <= NOW
