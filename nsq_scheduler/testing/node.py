"""A node and a stand-in nsqd on one clock, which can be moved on."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from tempfile import TemporaryDirectory
from typing import Any

from .. import daemon
from ..engine.clock import Clock
from ..engine.engine import Engine
from ..logs import through_standard_logging
from ..model.action import Action
from ..model.fire import Fire
from ..model.stamp import NS_PER_MS
from ..settings import LOOPBACK
from ..settings_sources import make_settings
from .standin import HOST, StandIn


class Node:
    def __init__(self, engine: Engine, nsqd: StandIn, url: str) -> None:
        self.engine, self.nsqd, self.url = engine, nsqd, url
        self.clock = engine.clock

    async def advance(self, milliseconds: int) -> None:
        await self._settle()
        # Stamps are rounded up, and `after` with this very duration must be due by the end.
        await self.advance_to(self.clock.latest_ns() // NS_PER_MS + 1 + milliseconds)

    async def advance_to(self, target: int) -> None:
        """Stop at each time that is due on the way, as real time would."""
        reached = await self._settle()
        while reached < target:
            timer = await self.engine.store.transact(lambda s: s.timers.earliest_due())
            due = filter(None, (timer, await self.engine.runner.next_turn(reached)))
            stop = min([target, *(time for time in due if time > reached)])
            self.clock.advance(max(stop - self.clock.now(), 0))
            await self.engine.presence.report()  # Or the node would look long dead.
            reached = await self._settle()

    async def _settle(self) -> int:
        """Deal with all that has been sent or is due, and what that sends in turn."""
        topic = self.engine.settings.scheduler_topic
        while True:
            now = self.clock.now()
            await self.engine.drain(now)
            if not self.nsqd.unfinished(topic):
                return now
            await asyncio.sleep(0.001)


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
