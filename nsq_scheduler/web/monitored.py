"""The figures of the timers that are tagged to have metrics of their own."""

from contextlib import aclosing
from typing import NamedTuple

from ..model.timers.history import Fired
from ..model.timers.timer import Timer
from ..queries.timers import Queries

TAG = "monitored"
#: Each adds three series for every node, and is read at every scrape.
MOST_TIMERS = 1000


class Monitored(NamedTuple):
    """By timer id. Times are epoch seconds."""

    last_success: dict[str, float]
    next_time: dict[str, float]
    failures: dict[str, int]
    #: Whether more timers have the tag.
    overflows: bool = False


async def read_monitored(queries: Queries) -> Monitored:
    found = Monitored({}, {}, {})
    async with aclosing(queries.live_timers(TAG)) as pages:
        async for timers in pages:
            for timer in timers:
                if len(found.failures) == MOST_TIMERS:
                    return found._replace(overflows=True)
                found.last_success[timer.id] = _last_success_at(timer) / 1000
                found.failures[timer.id] = _failures(timer)
                if (next_at := timer.shown_next_at) and not timer.paused:
                    found.next_time[timer.id] = next_at / 1000
    return found


def _failures(timer: Timer) -> int:
    """Publishing keeps no count, and only clears the error."""
    is_over = not timer.progress.error and _last_success_at(timer) > timer.work.last_success_at
    return 0 if is_over else timer.work.failures


def _last_success_at(timer: Timer) -> int:
    """A fire without a run is a message that nsqd took."""
    fires = reversed(timer.history.fires)
    published = (each.at for each in fires if isinstance(each, Fired) and not each.has_run)
    return max(timer.work.last_success_at, next(published, 0))
