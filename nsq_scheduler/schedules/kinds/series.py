"""What every repeating kind of schedule provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from ..terms import Terms
from ..units import YEAR

#: The rarest date, 29 February on a given weekday, comes back within 40 years.
SEARCH_YEARS = 40


class Series(ABC):
    """A schedule's times on open days and within its window.

    Bounds, jitter and misfires are left to `Schedule`.
    """

    #: How far back missed times are counted. It keeps the count quick after any outage.
    counted_ms = 2 * YEAR

    @abstractmethod
    def __init__(self, schedule: Terms) -> None:
        """Raises ValueError if it cannot read the schedule."""

    def check(self) -> None:  # noqa: B027  (optional)
        """Raise ValueError if a new timer may not have this schedule. A stored one is not asked."""

    @abstractmethod
    def next(self, after: int, grid: int) -> int | None:
        """The first time later than `after`. `grid` is one of the times, or when it was set."""

    @abstractmethod
    def count(self, after: int, until: int, grid: int) -> int:
        """How many times are later than `after`, up to and including `until`."""

    @abstractmethod
    def between(self, after: int, until: int, grid: int, most: int) -> Iterator[int]:
        """Those times, in order. The caller takes no more than `most`."""

    @abstractmethod
    def describe(self) -> list[str]:
        """In English: when it fires, and then any remarks."""
