"""Fires that were asked for by hand: a trigger's one, or a backfill's many."""

from bisect import bisect, insort

from msgspec import Struct

from ...errors import Invalid
from ...schedules import format_time
from ...schedules.units import YEAR
from ..ordering.definition import Definition
from ..ordering.instruction import Author
from ..ordering.journal import by_stamp
from ..ordering.stamp import Stamp

MAX_WAITING = 1000
MAX_BACKFILL = 1000
MAX_BACKFILL_YEARS = 10
#: A fired trigger is remembered, so that it does not fire again: this long, and up to this many.
REMEMBERED_MS = 3_600_000
MAX_REMEMBERED = 1000
MAX_KEYS = 20


class PendingTrigger(Struct, array_like=True, gc=False):
    """A trigger or a backfill. Stored: see `record`."""

    stamp: Stamp
    #: The due times that have yet to fire. None until the trigger has found a live timer.
    times: list[int] | None = None
    author: Author = Author()
    #: A backfill's `from` and `to`.
    span: tuple[int, int] | None = None

    def times_in(self, definition: Definition) -> list[int]:
        """The due times of its fires. Raises Invalid."""
        if self.span is None:
            return [self.stamp.received]
        schedule, (since, until) = definition.schedule, self.span
        if not schedule.repeats:
            raise Invalid("from", "the timer fires only once; trigger it without from and to")
        grid = definition.first_at or schedule.start_at or definition.planned.received
        now = self.stamp.received
        coming = schedule.next_time(max(since - 1, now), grid) if until > now else None
        if coming is not None and coming <= until:
            raise Invalid("to", f"the span holds {format_time(coming)}, which is still to come")
        since, until = max(since, schedule.start_at or 0), min(until, now)
        if min(until, schedule.end_at or until) - since > MAX_BACKFILL_YEARS * YEAR:
            raise Invalid("from", f"the span is longer than {MAX_BACKFILL_YEARS} years; split it")
        times = schedule.times_between(since - 1, until, grid, MAX_BACKFILL + 1)
        if len(times) > MAX_BACKFILL:
            raise Invalid("to", f"the span holds more than {MAX_BACKFILL:,} times; split it")
        if not times:
            raise Invalid("from", "the schedule has no time between from and to")
        return times


class Triggers(Struct, array_like=True, gc=False):
    """Stored: see `record`."""

    #: In order. Those from before the timer was created fire only if an earlier start arrives.
    waiting: list[PendingTrigger] = []
    #: Fired lately, in order. Any up to `floor` counts as fired too.
    fired: list[Stamp] = []
    floor: Stamp | None = None
    #: The `key` of the latest triggers that had one.
    keys: list[str] = []

    def since(self, created: Stamp) -> list[PendingTrigger]:
        return self.waiting[bisect(self.waiting, created, key=by_stamp) :]

    def contains(self, stamp: Stamp) -> bool:
        return stamp in self.fired or any(each.stamp == stamp for each in self.waiting)

    def newest(self) -> list[Stamp]:
        return [each.stamp for each in self.waiting[-1:]] + self.fired[-1:]

    def add(self, new: PendingTrigger, key: str) -> None:
        insort(self.waiting, new, key=by_stamp)
        del self.waiting[:-MAX_WAITING]
        if key:
            self.keys = [*self.keys, key][-MAX_KEYS:]

    def finish(self, trigger: PendingTrigger) -> None:
        self.waiting.remove(trigger)
        fired = self.fired
        insort(fired, trigger.stamp)
        while len(fired) > MAX_REMEMBERED or fired[0].order < fired[-1].order - REMEMBERED_MS:
            oldest = fired.pop(0)
            self.floor = max(oldest, self.floor or oldest)
