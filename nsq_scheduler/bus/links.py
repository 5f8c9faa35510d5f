"""Stays connected to every nsqd of a cluster."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import ClassVar, Generic, TypeVar

from ..errors import Unavailable
from ..settings import host_and_port
from .cluster import Cluster
from .config import Address, BusConfig
from .connection import Connection

RETRY_EVERY_SECONDS = 0.25


class Link:
    """The connection to one nsqd, which is made again whenever it is lost."""

    purpose: ClassVar[str]

    def __init__(self, address: Address, config: BusConfig) -> None:
        self.address = address
        self.name = host_and_port(address)
        self.config = config
        self.connection: Connection | None = None
        #: Why it is down, or None.
        self.problem: str | None = "connecting"

    async def dial(self) -> Connection:
        """A connection that is ready for use, or Unavailable."""
        connection = Connection(self.address, self.config)
        await connection.open()
        return connection

    async def keep(self, wanted: Callable[[], bool], on_change: Callable[[], None]) -> None:
        """Reconnect for as long as the nsqd is wanted. An outage is logged once per cause."""
        log = self.config.log
        logged: set[str] = set()
        while self.problem is None or wanted():
            dialled_at = time.monotonic()
            try:
                self.connection = connection = await self.dial()
            except Unavailable as error:
                cause = str(error)
            else:
                if self.problem:
                    log.info("nsqd connected", nsqd=self.name, purpose=self.purpose)
                self.problem = None
                logged.clear()
                on_change()
                cause = await asyncio.shield(connection.lost)
                self.connection = None
                # Hanging up is how nsqd refuses a command: no outage, unless this call fails too.
                if connection.hung_up:
                    log.debug("nsqd hung up", nsqd=self.name, cause=cause)
                    continue
            if cause not in logged:
                log.warning("nsqd unavailable", nsqd=self.name, purpose=self.purpose, cause=cause)
                logged.add(cause)
            was_up, self.problem = self.problem is None, cause
            if was_up:
                on_change()
            # No pause after a connection that lasted, so that even a quick restart is seen.
            await asyncio.sleep(dialled_at + RETRY_EVERY_SECONDS - time.monotonic())


L = TypeVar("L", bound=Link)


class Links(Generic[L]):
    """A link to each nsqd. One that the cluster stops listing is kept while it is connected."""

    def __init__(
        self, cluster: Cluster, make: Callable[[Address], L], on_change: Callable[[], None]
    ) -> None:
        self._cluster = cluster
        self._make = make
        self._on_change = on_change
        self._links: dict[Address, L] = {}
        self._tasks: dict[Address, asyncio.Task[None]] = {}

    def __iter__(self) -> Iterator[L]:
        return iter(self._links.values())

    def start(self) -> None:
        self._cluster.watchers.append(self._add_new)
        self._add_new()

    def stop(self) -> None:
        """Make no more connections, and leave the open ones open."""
        if self._add_new in self._cluster.watchers:
            self._cluster.watchers.remove(self._add_new)
        for task in self._tasks.values():
            task.cancel()

    def close(self) -> None:
        self.stop()
        for link in self:
            if link.connection:
                link.connection.close()
            link.connection, link.problem = None, "closed"

    def states(self) -> dict[str, bool]:
        return {link.name: link.problem is None for link in self}

    @property
    def problem(self) -> str | None:
        """Why no link is up, or None if one is."""
        for link in self._links.values():  # A plain loop, as every fire asks this several times.
            if link.problem is None:
                return None
        causes = "; ".join(f"nsqd {link.name}: {link.problem}" for link in self)
        return causes or self._cluster.problem or "not started"

    def _add_new(self) -> None:
        for address in self._cluster.addresses:
            if address not in self._links:
                link = self._links[address] = self._make(address)
                self._tasks[address] = asyncio.create_task(self._keep(link))

    async def _keep(self, link: L) -> None:
        def is_wanted() -> bool:
            return link.address in cluster.addresses or link.address in cluster.still_needed

        cluster = self._cluster
        await link.keep(is_wanted, self._on_change)
        link.config.log.info("nsqd left the cluster", nsqd=link.name, purpose=link.purpose)
        del self._links[link.address], self._tasks[link.address]
        self._on_change()
