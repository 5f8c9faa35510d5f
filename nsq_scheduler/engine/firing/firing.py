"""Claims due timers and fires them, a batch at a time."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import structlog

from ...bus.publisher import Publisher
from ...errors import Invalid, Misconfigured, Unavailable
from ...model.action import Action
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...model.timers import progress
from ...settings import Settings
from ...store.timers import Cursor, Stored
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..horizon import Horizon
from ..loop import AT_ONCE, TICK_SECONDS, Loop, all_of
from ..metrics import Metrics
from ..send_once import SendOnce
from .batch import Batch
from .full import FullFires
from .plain import PlainFires

log = structlog.get_logger()

#: A quiet node on its own claims a timer this long before it is due, and publishes on the dot.
LEAD_MS = 4
#: Between looks at a timer that another node holds.
LOOK_AGAIN_SECONDS = 0.01
#: How long a burst is followed before looking back for timers that were skipped.
BURST_SECONDS = 1
#: The same once a batch has run out of time, since that skips timers which are cheap to fire too.
SLOW_BURST_SECONDS = 0.25
#: When a batch runs out of time, the timers due since this long ago go before the rest of it.
BACKLOG_AFTER_MS = 2000
#: A burst is fired by this many transactions at once, if there are the connections.
MAX_CLAIMERS = 3
#: Between tries at a timer that meets a bug even as it is marked as failed.
BAD_TIMER_EVERY_MS = 60_000


class _CommandArrived(Exception):
    """A command came in between an early claim and the due time."""


class _Outcome(NamedTuple):
    """Of one batch."""

    more_are_due: bool
    #: The next due time, if there is one. It is read along with the commit.
    next_rows: Sequence[tuple[int]] = ()
    #: If none fired: a timer due by this time would have, but for another node's lock.
    claimable_until: int = 0

    @property
    def earliest(self) -> int | None:
        return self.next_rows[0][0] if self.next_rows else None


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
        self._sender = SendOnce(publisher)
        self._metrics = metrics
        self._horizon = horizon
        self.alarm.on_set = horizon.expect
        self._quiet = quiet
        self._claimers = min(connections, MAX_CLAIMERS)
        #: Told of each fire once it is committed.
        self.on_fire: list[Callable[[Action, Fire], None]] = []
        self._batch_size = self._settings.scheduler_batch_size
        #: No timer due after this fires.
        self.last_time = 2**62
        self._passed = asyncio.Event()
        self._next_due: int | None = None
        #: The due time at which this step began, and how far its claims have come.
        self._since, self._cursor = 0, (0, 0)
        self._burst_seconds: float = BURST_SECONDS
        self._burst_is_over = True
        #: Whether this step has skipped timers that wait for a parked command. It does not go back
        #: to them: each claim would lock them, and so keep that command from being applied.
        self._met_parked = False

    def lead(self) -> int:
        return LEAD_MS if self._quiet() else 0

    async def step(self, wanted_at: int) -> int | None:
        clock = self._clock
        if wanted_at > self.last_time:
            return None
        if not self._quiet():
            await clock.sleep_until(wanted_at)
        now = max(clock.now(), wanted_at)
        if self._horizon.holds_back(wanted_at, now):
            await asyncio.sleep(self._horizon.look_again_ms(wanted_at) / 1000)
            return wanted_at

        # A sweep looks from the start. Anyone who stores an earlier timer sets the alarm for it.
        self._since = 0 if wanted_at == AT_ONCE else wanted_at
        self._cursor, self._met_parked = (self._since, 0), False
        self._burst_seconds = BURST_SECONDS
        try:
            first = await self._batch(now)
        except _CommandArrived:
            return wanted_at
        if first.more_are_due:
            self._burst_is_over = False
            await all_of(self._follow_burst(urgent=n == 0) for n in range(self._claimers))
            goes_on = self._met_parked and self._burst_seconds == BURST_SECONDS
            return (self._next_due or self._cursor[0]) if goes_on else wanted_at
        if 0 < (first.earliest or 0) <= first.claimable_until:
            self._horizon.ask(clock.now())  # For the timers that fall due behind it.
            await asyncio.sleep(LOOK_AGAIN_SECONDS)
        elif wanted_at == AT_ONCE and not self._met_parked and (first.earliest or now + 1) > now:
            self._sender.forget()
        return first.earliest

    async def next_pass(self, seconds: float) -> int | None:
        """Wait, for that long at most, until a batch ends. Returns the next due time it saw."""
        self._passed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._passed.wait(), seconds)
            return self._next_due
        return None

    async def _follow_burst(self, urgent: bool) -> None:
        """Only the urgent claimer may queue for a connection, since the step waits for all."""
        began_at = time.monotonic()
        try:
            while not (self._burst_is_over or self.stopping):
                if time.monotonic() > began_at + self._burst_seconds:
                    break
                if not (urgent or self._committer.store.has_free_connection):
                    await asyncio.sleep(TICK_SECONDS)
                elif not (await self._batch(urgent=urgent)).more_are_due:
                    break
        finally:
            self._burst_is_over |= urgent

    async def _batch(self, at_least: int = 0, urgent: bool = True) -> _Outcome:
        """`at_least` is the time to go by, if the clock has yet to reach it."""
        after = self._cursor
        try:
            outcome = await self._committer.commit(
                lambda tx: self._claim_and_fire(tx, after, at_least), urgent=urgent
            )
        except (Unavailable, Misconfigured, _CommandArrived):
            raise
        except Exception:
            await self._clock.sleep_until(at_least)
            if not await self._find_bad_timer(after, self._clock.now()):
                raise
            outcome = _Outcome(True)
        self.liveness.moved()
        self._next_due = outcome.earliest
        self._passed.set()
        return outcome

    async def _claim_and_fire(self, tx: TimerTransaction, after: Cursor, at_least: int) -> _Outcome:
        timers, clock = tx.session.timers, self._clock
        target = max(clock.now(), at_least)
        until = min(self._horizon.until(target), self.last_time)
        parked = await tx.session.parked.prefetch_any()
        claimed, cursor = await timers.claim(after, until, self._batch_size)
        # A command may have come in during the claim, and would hold the horizon back.
        allowed = self._horizon.until(max(clock.now(), target))
        until = min(until, allowed)
        more_are_due = cursor is not None and cursor[0] <= until
        if cursor and more_are_due:
            self._cursor = max(self._cursor, cursor)
            self._horizon.ask(clock.now())  # For the timers that fall due during a long burst.
        batch = await self._fire(tx, claimed, until, any_parked=bool(parked))
        if batch and batch.stopped_at is not None:
            # Timers that are slow to fire must not hold up those that fall due behind them.
            newer = max(batch.stopped_at + 1, batch.now - BACKLOG_AFTER_MS)
            self._cursor, more_are_due = max(self._cursor, (newer, 0)), True
            self._burst_seconds = SLOW_BURST_SECONDS
            self._horizon.ask(clock.now())
        if more_are_due:
            return _Outcome(True)
        since = until + 1 if self._met_parked else self._since
        claimable_until = 0 if batch else min(allowed, target)
        return _Outcome(False, await timers.prefetch_earliest_due(since), claimable_until)

    async def _fire(
        self, tx: TimerTransaction, claimed: list[Stored], until: int, any_parked: bool = True
    ) -> Batch | None:
        """None if none of the timers could go ahead."""
        timers, clock = tx.session.timers, self._clock
        claimed = [each for each in claimed if each[3] <= until]
        if any_parked:
            claimed = await self._without_parked(tx, claimed)
        if not claimed:
            return None
        latest, is_early = claimed[-1][3], clock.now() < until
        batch = Batch(tx, until, max(clock.now(), until), self.on_fire)
        self._horizon.note_firing(latest, batch.now)
        plain, full = (
            PlainFires(batch, self._catalog),
            FullFires(batch, self._catalog, self._settings),
        )
        plain_rows, rest = await timers.as_plain(claimed, lock_tags=True)
        if rest := rest + await plain.advance(plain_rows):
            rows, _ = await timers.as_full(sorted(rest, key=itemgetter(3)), lock_tags=True)
            await full.advance(rows)
        await tx.session.flush()
        if is_early:
            await clock.sleep_until(until)
            if self._horizon.until(clock.now()) < latest:
                raise _CommandArrived
        refused = await batch.publish(self._sender)
        batch.sent_at, refused_ids = clock.now(), {fire.timer_id for fire, _ in refused}
        if refused:
            await full.record_refusals(refused, plain.as_full(refused_ids))
        plain.announce(refused_ids)
        full.announce(refused)
        tx.after_commit(partial(batch.count, self._metrics))
        return batch

    async def _without_parked(self, tx: TimerTransaction, claimed: list[Stored]) -> list[Stored]:
        rows, _ = await tx.session.timers.as_full(claimed)
        waiting = await tx.session.parked.holding_back([row.timer for row in rows])
        self._met_parked |= bool(waiting)
        return [each for each in claimed if each[1].decode() not in waiting]

    async def _find_bad_timer(self, after: Cursor, target: int) -> bool:
        """Fire the next batch in halves, and fail the timer at fault. False if none is due."""
        commit = partial(self._committer.commit, urgent=True)

        async def find(tx: TimerTransaction) -> tuple[int, dict[Cursor, bytes]]:
            until = min(self._horizon.until(target), self.last_time)
            return until, await tx.session.timers.due_keys(after, until, self._batch_size)

        async def fire(tx: TimerTransaction, keys: list[bytes]) -> None:
            await self._fire(tx, await tx.session.timers.claim_keys(keys), until)

        async def fail(tx: TimerTransaction, key: bytes, reason: str) -> None:
            timers = tx.session.timers
            rows, _ = await timers.as_full(await timers.claim_keys([key]), lock_tags=True)
            for row in rows:
                progress.fail(row.timer, reason, self._clock.now())
            await tx.save(rows)

        async def give_up(key: bytes, fault: Invalid) -> None:
            name = key.decode(errors="replace")
            log.error("timer cannot be fired", id=name, cause=str(fault))
            try:
                await commit(lambda tx: fail(tx, key, f"cannot be fired: {fault}"))
            except (Unavailable, Misconfigured):
                raise
            except Exception:
                log.exception("unexpected error", job="Firing", id=name)
                await commit(
                    lambda tx: tx.session.timers.postpone(key, target + BAD_TIMER_EVERY_MS)
                )

        until, due = await commit(find)
        await contain(list(due.values()), lambda some: commit(lambda tx: fire(tx, some)), give_up)
        self._cursor = max([self._cursor, *due])
        return bool(due)
