"""What a source of commands must do to be plugged in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..bus.cluster import Cluster
from ..bus.monitor import Monitor
from ..bus.publisher import Publisher
from ..errors import SchedulerError
from ..settings import Settings
from ..store.store import Store
from .clock import Clock
from .cluster.admission import Admission
from .cluster.clocks import Clocks
from .committer import Committer
from .intake.intake import Intake


@dataclass(frozen=True)
class Host:
    """What a node lends to a consumer."""

    settings: Settings
    clock: Clock
    #: Takes its commands.
    intake: Intake
    #: For one that keeps state of its own beside the timers, and changes both in one transaction.
    store: Store
    committer: Committer
    #: For one that reads from the bus, and answers on it.
    cluster: Cluster
    publisher: Publisher
    clocks: Clocks
    admission: Admission
    #: For one whose commands wait outside the node, so that timers must wait for them there.
    monitor: Monitor
    #: For one that fires without a timer: `count_fires(kind=3)`.
    count_fires: Callable[..., None]


class Consumer(ABC):
    """Found in the entry point group `nsq_scheduler.consumers`. It feeds `host.intake`."""

    def __init__(self, host: Host) -> None:
        self.host = host

    @abstractmethod
    def start(self) -> None:
        """Begin in the background. The store and the bus may be away yet."""

    @abstractmethod
    async def stop(self) -> None:
        """Finish what is under way."""

    @property
    def problem(self) -> str | None:
        """Why the node is not ready, or None. No timer fires while there is one."""
        return None

    def caught_up_to(self, now: int) -> int:
        """It holds no unapplied command from before this time. Later timers wait."""
        return now

    async def drain(self) -> None:  # noqa: B027
        """Take all that is waiting now, unless the horizon waits for that."""

    async def check(self) -> dict[str, str | SchedulerError]:
        """For the `check` command, with nothing started: a finding for each thing it reads."""
        return {}

    def watches(self) -> list[dict[str, Any]]:
        """The columns that it watches, for `GET /api/watches`."""
        return []

    async def watch(self, id: str) -> dict[str, Any] | None:
        """One of them, with its next dates and latest fires."""
        return None

    def connections(self) -> dict[str, bool]:
        """Whether each server that it reads from is reachable, by address."""
        return {}
