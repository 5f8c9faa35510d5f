"""What a source of commands must do to be plugged in."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ..errors import SchedulerError

if TYPE_CHECKING:
    from .engine import Engine


class Consumer(ABC):
    """Found in the entry point group `nsq_scheduler.consumers`. It feeds `engine.intake`."""

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        #: When its last outage ended. None during one: then no timer fires.
        self.resumed_at: int | None = 0

    @abstractmethod
    def start(self) -> None:
        """Begin in the background. The store and the bus may be away yet."""

    @abstractmethod
    async def stop(self) -> None:
        """Finish what is in hand."""

    @property
    def problem(self) -> str | None:
        """Why the node is not ready, or None."""
        return None

    def caught_up_to(self, now: int) -> int:
        """All its commands from before this time have been applied. Later timers wait."""
        return now

    async def drain(self) -> None:  # noqa: B027
        """Take all that is waiting now, if `caught_up_to` does not already wait for it."""

    async def check(self) -> dict[str, str | SchedulerError]:
        """For the `check` command, with nothing started: a finding for each thing it reads."""
        return {}

    def connections(self) -> dict[str, bool]:
        """Whether each server that it reads from is reachable, by address."""
        return {}
