"""Claims due timers and fires them, a batch at a time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import structlog

from ...bus.publisher import Publisher
from ...errors import Contended, Invalid, Misconfigured, Unavailable
from ...model.action import Action
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...model.timers import progress
from ...settings import Settings
from ...store.timers import Cursor, Row
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..containment import SendOnce, contain
from ..horizon import Horizon
from ..loop import AT_ONCE, Loop
from ..metrics import Metrics
from .due_timers import DueTimers

log = structlog.get_logger()

#: A quiet node on its own claims a timer this long before it is due, and publishes on the dot.
LEAD_MS = 4
#: Between looks at a timer that another node holds.
LOOK_AGAIN_SECONDS = 0.01
#: The longest wait for the connection before the horizon is told again that a timer waits.
QUEUE_FOR_SECONDS = 0.25
#: How long a burst is followed before looking back for timers that were passed over.
DRAIN_FOR_SECONDS = 1
#: Between tries at a timer that meets a bug even as it is marked as failed.
BAD_TIMER_EVERY_MS = 60_000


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
        horizon: Horizon,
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
        self._horizon = horizon
        self.alarm.on_set = horizon.expect
        self._quiet = quiet
        self._connections = connections
        #: Told of each fire once it is committed.
        self.on_fire: list[Callable[[Action, Fire], None]] = []
        self._batch_size = self._settings.scheduler_batch_size
        #: No timer due after this fires.
        self.last_time = 2**62
        self._passed = asyncio.Event()
        self._next_due: int | None = None
        #: Where in the queue this step began, and the turn that it has come to.
        self._since, self._reached = 0, (0, 0)
        #: Whether this step has passed timers that wait for a parked command. It does not go back
        #: to them: each claim would lock them, and so keep that command from being applied.
        self._met_parked = False
        #: Of the batch that a lock last turned back, perhaps after its publish.
        self._turned_back: SendOnce | None = None

    def lead(self) -> int:
        return LEAD_MS if self._quiet() else 0

    async def step(self, wanted_at: int) -> int | None:
        clock = self._clock
        if wanted_at > self.last_time:
            return None
        if not self._quiet():
            await clock.sleep_until(wanted_at)
        now = max(clock.now(), wanted_at)
        self._horizon.note_due(wanted_at, now)

        # Whoever stores an earlier timer arms its own wake-up, and a sweep begins at the start.
        self._since = 0 if wanted_at == AT_ONCE else wanted_at
        self._reached, self._met_parked = (self._since, 0), False
        try:
            first = await self._pass_if_allowed(wanted_at, now)
        except _Overtaken:
            return wanted_at
        if first is None:
            await asyncio.sleep(self._horizon.look_again_ms(wanted_at) / 1000)
            return wanted_at
        if first.full:
            drains = (self._drain() for _ in range(min(self._connections, 3)))
            for outcome in await asyncio.gather(*drains, return_exceptions=True):
                if outcome:
                    raise outcome
            return (self._next_due or self._reached[0]) if self._met_parked else wanted_at
        if first.held_up:
            self._horizon.ask(clock.now())  # For the timers that fall due behind it.
            await asyncio.sleep(LOOK_AGAIN_SECONDS)
        return first.earliest

    async def next_pass(self, seconds: float) -> int | None:
        """Wait, for that long at most, until a batch ends. Returns the next due time it saw."""
        self._passed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._passed.wait(), seconds)
            return self._next_due
        return None

    async def _pass_if_allowed(self, due: int, now: int) -> _Pass | None:
        # Under load the horizon waits only for the batch being written, so queue behind that.
        async with self._committer.turn(QUEUE_FOR_SECONDS):
            is_allowed = due <= self._horizon.until(max(self._clock.now(), now))
            return await self._pass(now) if is_allowed else None

    async def _drain(self) -> None:
        ends_at = time.monotonic() + DRAIN_FOR_SECONDS
        while not self.stopping and time.monotonic() < ends_at and (await self._pass()).full:
            pass

    async def _pass(self, at_least: int = 0) -> _Pass:
        sender, after = self._turned_back or SendOnce(self._publisher), self._reached
        self._turned_back = None
        try:
            result = await self._committer.commit(
                lambda tx: self._claim_and_fire(tx, sender, after, at_least)
            )
        except Contended:
            self._turned_back = sender
            raise
        except (Unavailable, Misconfigured, _Overtaken):
            raise
        except Exception:
            if not await self._narrow(sender, after, max(self._clock.now(), at_least)):
                raise
            result = _Pass(True, None)
        self.liveness.moved()
        self._next_due = result.earliest
        self._passed.set()
        return result

    async def _claim_and_fire(
        self, tx: TimerTransaction, sender: SendOnce, after: Cursor, at_least: int
    ) -> _Pass:
        session, clock = tx.session, self._clock
        target = max(clock.now(), at_least)
        until = min(self._horizon.until(target), self.last_time)
        claimed, go_on_from = await session.timers.claim(after, until, self._batch_size)

        # The claim gave commands that were already on their way to us the time to arrive.
        allowed = self._horizon.until(max(clock.now(), target))
        until = min(until, allowed)
        full = go_on_from is not None and go_on_from[0] <= until
        if go_on_from and full:
            self._reached = max(self._reached, go_on_from)
        any_fired = await self._fire(tx, sender, claimed, until)
        if full:
            self._horizon.ask(clock.now())  # For the timers that fall due during a long burst.
            return _Pass(True, None)
        earliest = await session.timers.earliest_due(until + 1 if self._met_parked else self._since)
        return _Pass(False, earliest, not any_fired and 0 < (earliest or 0) <= min(allowed, target))

    async def _fire(
        self, tx: TimerTransaction, sender: SendOnce, rows: list[Row], until: int
    ) -> bool:
        """Returns whether any of the timers could go ahead."""
        clock, rows = self._clock, [row for row in rows if row.at <= until]
        if waiting := await tx.session.parked.holding_back([row.timer for row in rows]):
            rows = [row for row in rows if row.timer.id not in waiting]
            self._met_parked = True
        if not rows:
            return False
        latest, early = rows[-1].at, clock.now() < until
        self._horizon.note_firing(latest, max(clock.now(), until))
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
            if self._horizon.until(clock.now()) < latest:
                raise _Overtaken
        await batch.publish(sender, clock, self._metrics)
        return True

    async def _narrow(self, sender: SendOnce, after: Cursor, target: int) -> bool:
        """Fire a batch that failed, and fail the timer at fault. False if there is no batch."""
        commit = self._committer.commit

        async def find(tx: TimerTransaction) -> tuple[int, dict[Cursor, str]]:
            until = min(self._horizon.until(target), self.last_time)
            return until, await tx.session.timers.due_ids(after, until, self._batch_size)

        async def fire(tx: TimerTransaction, ids: list[str]) -> None:
            await self._fire(tx, sender, await tx.session.timers.claim_ids(ids), until)

        async def fail(tx: TimerTransaction, name: str, reason: str) -> None:
            rows = await tx.session.timers.claim_ids([name])
            for row in rows:
                progress.set_aside(row.timer, reason, self._clock.now())
            await tx.save(rows)

        async def set_aside(name: str, fault: Invalid) -> None:
            log.error("timer cannot be fired", id=name, cause=str(fault))
            try:
                await commit(lambda tx: fail(tx, name, f"cannot be fired: {fault}"))
            except (Unavailable, Misconfigured):
                raise
            except Exception:
                log.exception("unexpected error", job="Firing", id=name)
                await commit(
                    lambda tx: tx.session.timers.put_off(name, target + BAD_TIMER_EVERY_MS)
                )

        until, due = await commit(find)
        ids = list(due.values())
        await contain(ids, lambda some: commit(lambda tx: fire(tx, some)), set_aside)
        self._reached = max([self._reached, *due])
        return bool(due)
