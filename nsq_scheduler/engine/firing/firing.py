"""Claims due timers and fires them, a batch at a time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ...bus.publisher import Publisher
from ...model.action import Action
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...settings import Settings
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..loop import AT_ONCE, Loop
from ..metrics import Metrics
from .catch_up import CatchUp
from .due_timers import DueTimers

#: A quiet node on its own claims a timer this long before it is due, and publishes on the dot.
LEAD_MS = 4
#: Between looks at a timer that another node holds, or is behind on.
LOOK_AGAIN_SECONDS = 0.01
#: How long a burst is followed before looking back for timers that were passed over.
DRAIN_FOR_SECONDS = 1


class _Overtaken(Exception):
    """A command came in between an early claim and the due time."""


class _Pass(NamedTuple):
    full: bool
    earliest: int | None
    #: Whether the earliest timer would have fired but for another node.
    held_up: bool = False


class Firing(Loop):
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        committer: Committer,
        catalog: Catalog,
        publisher: Publisher,
        metrics: Metrics,
        catch_up: CatchUp,
        quiet: Callable[[], bool],
        connections: int,
    ) -> None:
        super().__init__(committer.wakeups.timer_due)
        self._settings = settings
        self._clock = clock
        self._committer = committer
        self._catalog = catalog
        self._publisher = publisher
        self._metrics = metrics
        self._catch_up = catch_up
        self._quiet = quiet
        self._connections = connections
        #: Told of each fire once it is committed.
        self.on_fire: list[Callable[[Action, Fire], None]] = []
        self._batch_size = self._limit = self._settings.scheduler_batch_size
        #: No timer due after this fires.
        self.last_time = 2**62
        self._passed = asyncio.Event()
        #: Where in the queue this step began, and the due time and id that it has come to.
        self._since, self._reached = 0, (0, b"")

    def lead(self) -> int:
        return LEAD_MS if self._quiet() else 0

    async def step(self, wanted_at: int) -> int | None:
        clock = self._clock
        if wanted_at > self.last_time:
            return None
        if not self._quiet():
            await clock.sleep_until(wanted_at)
        now = max(clock.now(), wanted_at)
        behind = wanted_at - self._catch_up.local_horizon(now)
        if behind > 0 or not self._publisher.ready:
            await asyncio.sleep(
                0.001 if 0 < behind < 100 and wanted_at > AT_ONCE else LOOK_AGAIN_SECONDS * 2
            )
            return wanted_at

        # Whoever stores an earlier timer arms its own wake-up, and a sweep begins at the start.
        self._since = 0 if wanted_at == AT_ONCE else wanted_at
        self._reached = self._since, b""
        try:
            first = await self._pass(now)
        except _Overtaken:
            return wanted_at
        if first.full:
            drains = (self._drain() for _ in range(min(self._connections, 3)))
            for outcome in await asyncio.gather(*drains, return_exceptions=True):
                if outcome:
                    raise outcome
            return wanted_at
        if first.held_up:
            await asyncio.sleep(LOOK_AGAIN_SECONDS)
        return first.earliest

    async def next_pass(self, seconds: float) -> None:
        """Wait, for that long at most, until a batch ends."""
        self._passed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._passed.wait(), seconds)

    async def _drain(self) -> None:
        ends_at = time.monotonic() + DRAIN_FOR_SECONDS
        while not self.stopping and time.monotonic() < ends_at and (await self._pass()).full:
            pass

    async def _pass(self, at_least: int = 0) -> _Pass:
        result = await self._committer.commit(lambda tx: self._fire(tx, at_least))
        self.stepped_at = time.monotonic()
        self._passed.set()
        return result

    async def _fire(self, tx: TimerTransaction, at_least: int) -> _Pass:
        session, clock, limit = tx.session, self._clock, self._limit
        early = clock.now() < at_least
        target = max(clock.now(), at_least)
        until = min(await self._catch_up.horizon(session, target), self.last_time)
        claimed, more = await session.timers.claim(self._reached, until, limit)
        # Large timers fill a batch early; ask for no more than fit, to spare the server's reads.
        self._limit = min(2 * (len(claimed) if more else limit), self._batch_size)

        # The claim gave commands that were already on their way to us the time to arrive.
        allowed = self._catch_up.local_horizon(max(clock.now(), target))
        until = min(until, allowed)
        rows = [row for row in claimed if row.at <= until]
        if rows:
            latest = rows[-1].at
            self._reached = max(self._reached, (latest, rows[-1].key))
            batch = DueTimers(
                tx,
                rows,
                until,
                max(clock.now(), until),
                settings=self._settings,
                catalog=self._catalog,
                on_fire=self.on_fire,
            )
            await batch.advance()
            if early:
                await clock.sleep_until(until)
                if self._catch_up.local_horizon(clock.now()) < latest:
                    raise _Overtaken
            await batch.publish(self._publisher, clock, self._metrics)
        if more or len(rows) == limit:
            return _Pass(True, None)
        earliest = await session.timers.earliest_due(self._since)
        return _Pass(False, earliest, not rows and 0 < (earliest or 0) <= min(allowed, target))
