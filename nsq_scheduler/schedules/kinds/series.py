"""What every repeating kind of schedule provides."""

from abc import ABC, abstractmethod

from ..terms import Terms


class Series(ABC):
    """A schedule's times on open days. Bounds, jitter and misfires are left to `Schedule`."""

    @abstractmethod
    def __init__(self, schedule: Terms) -> None:
        """Raises ValueError if this kind cannot work with the schedule's fields."""

    @abstractmethod
    def next(self, after: int, grid: int) -> int | None:
        """The first time later than `after`. `grid` is one of the times, or when it was set."""

    @abstractmethod
    def count(self, after: int, until: int, grid: int) -> int:
        """How many times are later than `after`, up to and including `until`."""

    @abstractmethod
    def describe(self) -> list[str]:
        """In English: when it fires, and then any remarks."""
