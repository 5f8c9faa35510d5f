"""Clock readings as instants in a zone, through its clock changes."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ..units import SECOND
from ..zones import WIDEST_CHANGE_MS, Zone
from .series import Series

T = TypeVar("T")

_ANSWERS_KEPT = 8


class WallTimes(Protocol):
    """Clock readings in whole seconds, before any zone."""

    def first_from(self, wall: int) -> int | None:
        """The first reading at or after `wall`."""

    def count(self, start: int, end: int) -> int:
        """How many readings are at or after `start` and before `end`."""


class WallSeries(Series):
    def __init__(self, walls: WallTimes, zone: Zone, fixed_time: bool) -> None:
        """With `fixed_time`, each reading fires once, even if the clocks skip or repeat it."""
        self._walls = walls
        self._zone = zone
        self._fixed_time = fixed_time
        # Times are whole seconds, so the timers that ask within a second share one answer.
        self._answers: dict[tuple[int, ...], Any] = {}

    def next(self, after: int, grid: int) -> int | None:
        find = self._find_fixed if self._fixed_time else self._find_real
        return self._shared(find, after - after % SECOND)

    def count(self, after: int, until: int, grid: int) -> int:
        return self._shared(self._tally, after - after % SECOND, until - until % SECOND)

    def _shared(self, work_out: Callable[..., T], *times: int) -> T:
        # Not lru_cache: making two costs more than an answer, and many a series is asked once.
        answers: dict[tuple[int, ...], T] = self._answers
        if times not in answers:
            if len(answers) >= _ANSWERS_KEPT:
                answers = self._answers = {}
            answers[times] = work_out(*times)
        return answers[times]

    def _find_fixed(self, after: int) -> int | None:
        wall = self._walls.first_from(self._zone.reached(after) + 1)
        return None if wall is None else self._zone.instant(wall)

    def _find_real(self, after: int) -> int | None:
        start = after + 1
        while True:
            offset = self._zone.offset(start)
            wall = self._walls.first_from(start + offset)
            if wall is None:
                return None
            time = wall - offset
            near = min(time, start + WIDEST_CHANGE_MS)
            if change := next(self._zone.changes(start, near), None):
                start = change.at
            elif time == near:
                return time
            else:
                # The changes on the way matter only in that they leave a different offset.
                start = max(near, time - WIDEST_CHANGE_MS)

    def _tally(self, after: int, until: int) -> int:
        """Add up the wall times in each stretch of constant offset."""
        count = self._walls.count
        start, total = after + 1, 0
        for at, old, new in self._zone.changes(after - WIDEST_CHANGE_MS, until):
            total += count(start + old, at + old)
            start = max(start, at)
            if self._fixed_time and new < old:
                start = max(start, at + old - new)  # The second pass does not fire.
            elif self._fixed_time and at > after:
                total += count(at + old, at + new + 1) > 0  # A gap and its end fire as one.
                start = at + 1
        offset = self._zone.offset(until)
        return total + count(start + offset, until + offset + 1)
