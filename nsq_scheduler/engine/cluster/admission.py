"""Keeps a node from taking commands off a channel that another scheduler is using.

nsqd shares a channel's messages among its clients, so two schedulers with different stores would
each lose some. A client is of this scheduler if it has written a heartbeat to this store.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import structlog

from ...bus.config import Address
from ...bus.connection import instance_of
from ...bus.monitor import Monitor
from ...bus.reading import Client
from ...errors import Misconfigured, Unavailable
from ...settings import Settings
from ...store.nodes import Node
from ...store.store import Store
from .heartbeat import Heartbeat

log = structlog.get_logger()

POLL_EVERY_SECONDS = 0.005
#: Once one nsqd is subscribed, the others get this long.
SUBSCRIBE_WAIT_SECONDS = 0.25
#: A node that has reached no nsqd by then takes commands over HTTP without the check.
CONNECT_WAIT_SECONDS = 1
#: By then nsqd has dropped the connections of a node whose host has died.
DECIDE_AFTER_SECONDS = 3
READ_AGAIN_SECONDS = 0.1
REVIEW_EVERY_SECONDS = 30


class Admission:
    def __init__(
        self, settings: Settings, store: Store, monitor: Monitor, heartbeat: Heartbeat
    ) -> None:
        self._settings, self._store = settings, store
        self._monitor, self._heartbeat = monitor, heartbeat
        #: Whether the node may take commands. Once it may, nothing takes that away.
        self.is_granted = False
        self.on_granted: list[Callable[[], None]] = [heartbeat.alarm.set]
        self._refusal = ""
        self._connect_by = time.monotonic() + CONNECT_WAIT_SECONDS

    @property
    def problem(self) -> str | None:
        """None also without the store, which is then the problem to report."""
        if self.is_granted or self._store.problem:
            return None
        return "checking that no other scheduler uses the channel"

    async def run(self) -> None:
        """Runs until it is cancelled. Raises Misconfigured if the node is refused."""
        while not self.is_granted:
            await self._until_connected()
            with suppress(Unavailable):
                await self._wait_for_strangers()
                self.is_granted = True
        for callback in self.on_granted:
            callback()
        while True:
            await asyncio.sleep(REVIEW_EVERY_SECONDS)
            with suppress(Unavailable):
                _, strangers = await self._clients()
                if taking := [each for each in strangers if each.is_taking]:
                    log.error("the topic is shared", cause=self._describe(taking))

    async def wait(self) -> None:
        """Before a command over HTTP. Raises Unavailable.

        A node that is refused may have the wrong store, where the command would be lost.
        """
        while not self.is_granted:
            if self._refusal:
                raise Unavailable(self._refusal)
            if time.monotonic() > self._connect_by:
                if self._monitor.is_cut_off:
                    return
                if self._store.problem:
                    raise Unavailable(f"the database is unavailable: {self._store.problem}")
            await asyncio.sleep(POLL_EVERY_SECONDS)

    def check(self, clients: list[Client], nodes: list[Node]) -> None:
        """For the `check` command. Raises Misconfigured if another scheduler takes commands."""
        if taking := [each for each in _split(clients, nodes)[1] if each.is_taking]:
            raise Misconfigured(f"SCHEDULER_TOPIC: {self._describe(taking)}")

    async def _until_connected(self) -> None:
        while self._store.problem or self._monitor.is_cut_off:
            await asyncio.sleep(POLL_EVERY_SECONDS)
        deadline = time.monotonic() + SUBSCRIBE_WAIT_SECONDS
        while not self._monitor.is_subscribed_to_all and time.monotonic() < deadline:
            await asyncio.sleep(POLL_EVERY_SECONDS)

    async def _wait_for_strangers(self) -> None:
        deadline = time.monotonic() + DECIDE_AFTER_SECONDS
        while True:
            ours, strangers = await self._clients()
            if any(each.is_taking for each in ours):
                return  # This scheduler has the channel already, whoever else is on it.
            taking = [each for each in strangers if each.is_taking]
            # Of two that start together, the first to connect goes ahead. One that never does is
            # `check`, or a node of ours that has yet to reach the store.
            first = min(ours + strangers, key=_seniority, default=None)
            is_time_up = time.monotonic() > deadline
            if not taking and (is_time_up or first not in strangers):
                return
            if is_time_up:
                self._refusal = f"SCHEDULER_TOPIC: {self._describe(taking)}"
                raise Misconfigured(self._refusal)
            await asyncio.sleep(READ_AGAIN_SECONDS)

    async def _clients(self) -> tuple[list[Client], list[Client]]:
        """This scheduler's clients of the channel, and other schedulers'. Raises Unavailable."""
        readings = await asyncio.gather(*map(self._read, self._monitor.subscribed.items()))
        clients = [each for reading in readings for each in reading]
        own = self._heartbeat.node.instance
        instances, nodes = {own, self._heartbeat.replaced_instance}, []
        if _split(clients, [], instances)[1]:
            # Read after the statistics: a node writes its heartbeat before it takes a command.
            nodes = await self._store.transact(lambda session: session.nodes.read())
        return _split(clients, [node for node in nodes if node.instance != own], instances)

    async def _read(self, nsqd: tuple[Address, str]) -> list[Client]:
        try:
            return (await self._monitor.statistics.read(*nsqd)).channel.clients
        except Unavailable:  # The monitor reports this, and commands must not wait for it.
            return []

    def _describe(self, strangers: list[Client]) -> str:
        settings, names = self._settings, sorted({each.client_id for each in strangers})
        return (
            "another scheduler takes commands from this channel "
            f"({settings.scheduler_topic}/{settings.scheduler_channel}): it has the nodes {names}, "
            f"which are not in the table {settings.sql_table} at {self._store.address}. "
            "Give each scheduler a topic of its own, or both the same store and SQL_TABLE"
        )


def _split(
    clients: list[Client], nodes: list[Node], instances: Iterable[str] = ()
) -> tuple[list[Client], list[Client]]:
    """The clients that are one of these nodes or instances, and those of other schedulers."""
    known, names = {*instances, *(x.instance for x in nodes)}, {x.name for x in nodes}
    ours: list[Client] = []
    strangers: list[Client] = []
    for client in clients:
        if client.user_agent.startswith("nsq_scheduler/"):
            # Version 0.2.0 shows only its name, which a node of another scheduler may have too.
            instance = instance_of(client.user_agent)
            is_ours = instance in known if instance else client.client_id in names
            (ours if is_ours else strangers).append(client)
    return ours, strangers


def _seniority(client: Client) -> tuple[int, str]:
    return client.connect_ts, client.user_agent
