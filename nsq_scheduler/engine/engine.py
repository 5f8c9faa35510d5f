"""One node: its loops, and the order in which they start and stop."""

import asyncio
import time
from contextlib import suppress

from ..errors import Unavailable
from ..plugins import load_plugins
from ..settings import Settings
from ..store import timers
from .catch_up import CatchUp
from .clock import Clock
from .consumer import Consumer
from .context import Context
from .firing import Firing
from .intake import Intake
from .presence import Presence
from .runner import Runner
from .sweep import Sweep
from .upkeep import Purger, Relay, TagWalker

#: Seconds without a command after which a node counts as quiet.
QUIET = 0.1
#: Seconds. No step that is merely slow takes this long: its statements have deadlines.
STUCK_AFTER = 40


class Engine:
    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        self.context = context = Context(settings, clock or Clock())
        self.consumers: list[Consumer] = []
        self.catch_up = CatchUp(context, self.consumers, lambda: self.intake.oldest_in_hand())
        self.presence = Presence(context, self.catch_up)
        self.intake: Intake = Intake(context, self.presence)
        self.firing = Firing(context, self.catch_up, self._is_quiet_and_alone)
        self.runner = Runner(context, self.catch_up, self.presence)
        self._relay = Relay(context)
        self._chores = (TagWalker(context), self._relay, Purger(context, self.catch_up))
        self.sweep = Sweep(context, self.firing, (self.runner, *self._chores))
        self.consumers += [consumer(self) for consumer in load_plugins("consumers").values()]
        context.database.on_change += [self.presence.alarm.set, self.sweep.wake_all]

    @property
    def problems(self) -> dict[str, str]:
        """Why the store or the bus cannot be used. Empty when the node is ready."""
        context = self.context
        bus = [context.publisher.problem, *(consumer.problem for consumer in self.consumers)]
        found = {"store": context.database.problem, "bus": next(filter(None, bus), None)}
        return {part: problem for part, problem in found.items() if problem}

    def is_making_progress(self) -> bool:
        """Whether every sweep still gets the heartbeat, the firing and the runs going."""
        patience = self.context.settings.poll_every / 1000 + STUCK_AFTER
        loops = (self.presence, self.firing, self.runner)
        return all(time.monotonic() - loop.stepped_at < patience for loop in loops)

    async def start(self) -> None:
        """Returns at once, whether or not the store and the bus are there."""
        await self.runner.attempts.open()
        self.context.cluster.start()
        self.context.publisher.start()
        for loop in (self.presence, self.firing, self.runner, *self._chores):
            loop.start()
        for consumer in self.consumers:
            consumer.start()
        self.presence.alarm.set()
        self.sweep.start()

    async def watch(self) -> None:
        """Wait until the node stops. Raises Misconfigured if the store refuses its settings."""
        assert self.presence.task
        await asyncio.shield(self.presence.task)

    async def drain(self, until: int) -> None:
        """Wait until the commands and timers up to then, and the runs now due, are dealt with."""
        database = self.context.database
        for consumer in self.consumers:
            await consumer.drain()
        self.sweep.wake_all()
        while True:
            horizon = await database.transact(lambda tx: self.catch_up.horizon(tx, until))
            due = await database.transact(timers.earliest_due)
            if horizon >= until and (due is None or due > until) and await self.runner.idle():
                break
            await asyncio.sleep(0.005)
        await self._relay.flush()

    async def stop(self, forget: bool = False) -> None:
        """Finish the batches in hand, and give runs SHUTDOWN_GRACE. See `Presence.leave`."""
        context = self.context
        self.sweep.stop()
        await self.firing.stop()  # First: with no consumer it would miss a cancel.
        self.runner.last_time = 0
        await asyncio.gather(*(consumer.stop() for consumer in self.consumers))
        self.presence.node.stopped = True
        await self.runner.finish(context.settings.shutdown_grace / 1000)
        await self.runner.attempts.close()
        await self.intake.stop()
        await asyncio.gather(*(loop.stop() for loop in (*self._chores, self.presence)))
        with suppress(Unavailable):
            await self._relay.flush()
            await self.presence.leave(forget)
        await context.hooks.close()
        context.publisher.close()
        context.cluster.close()
        await context.database.close()

    def _is_quiet_and_alone(self) -> bool:
        # Then no other door can hold a cancel that an early claim would keep waiting.
        return not self.presence.others and time.monotonic() - self.intake.active_at > QUIET
