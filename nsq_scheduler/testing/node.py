"""A node and a stand-in nsqd on one clock, which can be moved on."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

from .. import daemon
from ..engine.clock import Clock
from ..engine.engine import Engine
from ..logs import through_standard_logging
from ..model.action import Action, Work
from ..model.fire import Fire
from ..model.ordering.stamp import IN_TIME_MS, NS_PER_MS
from ..settings import LOOPBACK
from ..settings_sources import make_settings
from .standin import HOST, StandIn

COMMAND_WAIT_SECONDS = 5


class Node:
    def __init__(self, engine: Engine, nsqd: StandIn, url: str) -> None:
        self.engine, self.nsqd, self.url = engine, nsqd, url
        self.clock = engine.clock
        self._topic = engine.settings.scheduler_topic
        self._runs_made = 0
        engine.firing.on_fire.append(self._count_run)

    async def advance(self, milliseconds: int) -> None:
        now = await self._drain()
        # Stamps are rounded up, and `after` with this very duration must be due by the end.
        target = self.clock.latest_ns() // NS_PER_MS + 1 + milliseconds
        # So must an overdue timer that has just been resumed.
        due = await self._earliest_due()
        await self.advance_to(max(target, due) if due and due <= now + IN_TIME_MS + 1 else target)

    async def advance_to(self, target: int) -> None:
        """Stop at each time that is due on the way, as real time would."""
        reached = await self._drain()
        while reached < target:
            wakeup = await self.engine.worker.next_wakeup(reached)
            await self._fire_up_to(min(wakeup or target, target))
            await self.engine.heartbeat.report()  # Or the node would look long dead.
            reached = await self._drain()

    async def wait_for_commands(self) -> None:
        """Wait until the commands sent so far are applied or rejected, if they can be."""
        with suppress(TimeoutError):  # A test may have paused the channel.
            async with asyncio.timeout(COMMAND_WAIT_SECONDS):
                while self.nsqd.unfinished(self._topic):
                    await asyncio.sleep(0.001)

    async def _fire_up_to(self, limit: int) -> None:
        """Go from due time to due time, until a fire makes a run or sends a command."""

        def effects() -> tuple[int, int]:
            return self._runs_made, self.nsqd.topics[self._topic].message_count

        before, firing, due = effects(), self.engine.firing, None
        while effects() == before:
            stop = min(due or await self._earliest_due() or limit, limit)
            self.clock.advance(max(stop - self.clock.now(), 0))
            if stop == limit:
                return
            firing.alarm.set(stop)
            due = await firing.next_pass(1)

    async def _drain(self) -> int:
        """Deal with all that has been sent or is due, and what that sends in turn."""
        while True:
            now = self.clock.now()
            await self.engine.drain(now)
            if not self.nsqd.unfinished(self._topic):
                return now
            await asyncio.sleep(0.001)

    async def _earliest_due(self) -> int | None:
        return await self.engine.store.transact(lambda session: session.timers.earliest_due())

    def _count_run(self, action: Action, fire: Fire) -> None:
        self._runs_made += isinstance(action, Work)


@asynccontextmanager
async def running_node(
    given: Mapping[str, Any],
    start: int | None,
    on_fire: Callable[[Action, Fire], None],
    on_publish: Callable[[str, bytes], None],
) -> AsyncIterator[Node]:
    clock = Clock()
    if start is not None:
        clock.advance(start - clock.now())
    async with AsyncExitStack() as stack:
        stack.enter_context(through_standard_logging())
        directory = stack.enter_context(TemporaryDirectory(prefix="nsq-scheduler-"))
        nsqd = StandIn(clock.latest_ns)
        nsqd.on_publish = on_publish
        await nsqd.start()
        stack.push_async_callback(nsqd.close)
        usual = {
            "sql_url": f"sqlite:///{directory}/timers.db",
            "nsq_host_port": nsqd.tcp_port,
            "nsqd_http_addresses": f"{HOST}:{nsqd.http_port}",
            "port": 0,
            "http_allow": LOOPBACK,
            "shutdown_grace": 0,
        }
        running = daemon.running(make_settings(usual, given), clock)
        engine, server = await stack.enter_async_context(running)
        engine.firing.on_fire.append(on_fire)
        await daemon.until_ready(engine)
        yield Node(engine, nsqd, server.url)
