"""Clock readings as instants in a zone, through its clock changes."""

from abc import abstractmethod
from collections.abc import Iterator

from ...validation import kept_property
from ..recent import keep_recent
from ..terms import Terms
from ..units import SECOND
from ..zones import WIDEST_CHANGE_MS
from .agenda import Agenda, Pattern
from .series import Series


class WallSeries(Series):
    def __init__(self, schedule: Terms, fixed_time: bool) -> None:
        """With `fixed_time`, each reading fires once, even if the clocks skip or repeat it."""
        self._schedule, self._zone = schedule, schedule.zone
        self._fixed_time = fixed_time

    @abstractmethod
    def _pattern(self) -> Pattern: ...

    @kept_property
    def _agenda(self) -> Agenda:
        """Not made for a description."""
        return Agenda(self._pattern(), self._schedule)

    def next(self, after: int, grid: int) -> int | None:
        # Times are whole seconds, so the timers that ask within a second share one answer.
        find = self._find_fixed if self._fixed_time else self._find_real
        return find(after - after % SECOND)

    def count(self, after: int, until: int, grid: int) -> int:
        return self._count((after - after % SECOND, until - until % SECOND))

    def between(self, after: int, until: int, grid: int, most: int) -> Iterator[int]:
        for start, end, offset, as_one in self._spans(after, until):
            if not as_one:
                for wall in self._agenda.between(start, end, most):
                    yield wall - offset
            elif self._agenda.count(start, end):
                yield end - 1 - offset

    @keep_recent(8)
    def _find_fixed(self, after: int) -> int | None:
        wall = self._agenda.first_from(self._zone.reached(after) + 1)
        return None if wall is None else self._zone.instant(wall)

    @keep_recent(8)
    def _find_real(self, after: int) -> int | None:
        start = after + 1
        while True:
            offset = self._zone.offset(start)
            wall = self._agenda.first_from(start + offset)
            near = start + WIDEST_CHANGE_MS
            if wall is not None:
                near = min(near, wall - offset)
            if change := next(self._zone.changes(start, near), None):
                start = change.at
            elif wall is None:
                return None
            elif wall - offset == near:
                return near
            else:
                # The changes on the way matter only in that they leave a different offset.
                start = max(near, wall - offset - WIDEST_CHANGE_MS)

    @keep_recent(8)
    def _count(self, span: tuple[int, int]) -> int:
        total = 0
        for start, end, _, as_one in self._spans(*span):
            count = self._agenda.count(start, end)
            total += min(count, 1) if as_one else count
        return total

    def _spans(self, after: int, until: int) -> Iterator[tuple[int, int, int, bool]]:
        """As `Zone.spans`, and whether all the readings in a span fire as one, at its end."""
        if not self._fixed_time:
            yield from ((*span, False) for span in self._zone.spans(after, until))
            return
        reached = self._zone.reached(after) + 1
        for start, end, offset in self._zone.spans(after, until):
            if start > reached:
                yield reached, start + 1, offset, True  # A gap, and the reading that ends it.
                reached = start + 1
            yield reached, end, offset, False  # That leaves out a second pass.
            reached = max(reached, end)
