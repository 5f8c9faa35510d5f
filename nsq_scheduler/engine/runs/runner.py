"""Leases runs, keeps the leases alive, and writes off those of nodes that died."""

import asyncio
import time
from collections.abc import Collection

from ...errors import Invalid, Misconfigured, Unavailable
from ...model.action import Failure
from ...settings import Settings
from ...store.store import Store
from ..clock import Clock
from ..cluster.heartbeat import Heartbeat
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..horizon import Horizon
from ..loop import Loop
from .attempts import Attempts
from .leasing import LOOK_AGAIN_MS, Leased, Leasing
from .results import Result, seize

#: How often a node looks for runs that another node made, and for its own that were replaced.
LOOK_AROUND_MS = 250
#: Between looks for leases that have run out.
REAP_EVERY_SECONDS = 1
#: How long attempts get to clean up, and their results to be stored, when the daemon stops.
CLEAN_UP_SECONDS = 5
#: A node that makes one pass stays for a due run if its limit lets it start this soon.
ONE_PASS_PATIENCE_MS = 60_000


class Runner(Loop):
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        store: Store,
        committer: Committer,
        horizon: Horizon,
        heartbeat: Heartbeat,
        leasing: Leasing,
        attempts: Attempts,
    ) -> None:
        super().__init__(committer.wakeups.run_due)
        self._clock = clock
        self._store = store
        self._committer = committer
        self._horizon = horizon
        self._heartbeat = heartbeat
        self._leasing = leasing
        self.attempts = attempts
        self._lease_ms = settings.run_lease
        # Within the alarm's reach, because there is no sweep while the node stops.
        self._look_around_ms = min(LOOK_AROUND_MS, self._lease_ms // 6, settings.poll_every)
        self._renewed_at = self._reaped_at = self._looked_at = 0.0
        #: No run due after this starts.
        self.last_time = 2**62
        #: Held while the store and `attempts` may disagree about what this node has leased.
        self._stepping = asyncio.Lock()

    def start(self) -> None:
        super().start()
        self.attempts.recorder.start()

    async def step(self, wanted_at: int) -> int | None:
        async with self._stepping:
            return await self._step()

    async def _step(self) -> int | None:
        attempts = self.attempts
        await self._renew()
        await self._reap()
        await self._stop_replaced()
        try:
            await self._start_runs()
        except (Unavailable, Misconfigured):
            raise
        except Exception:
            if not self._leasing.chosen:
                raise
            await contain(self._leasing.chosen, self._start_runs, self._set_aside)
        if attempts.crowded or attempts.leases or self._heartbeat.others:
            return self._clock.now() + self._look_around_ms
        return None

    async def _start_runs(self, only: Collection[int] = ()) -> None:
        attempts = self.attempts
        attempts.crowded = False
        leased = await self._committer.commit(lambda tx: self._lease(tx, only))
        attempts.crowded = leased.crowded
        for run, start_at in leased.starting:
            attempts.begin(run, start_at)
        for run in leased.too_late:
            attempts.recorder.add(Result(run, self._clock.now(), too_late=True))
        self.alarm.set(leased.next_at)

    async def _set_aside(self, run_id: int, fault: Invalid) -> None:
        node, now = self._heartbeat.node.name, self._clock.now()
        failure = Failure(f"it could not be started: {fault}", final=True)
        for run in await self._store.transact(lambda session: seize(session, [run_id], node, now)):
            self.attempts.recorder.add(Result(run, now, failure=failure))

    async def next_turn(self, after: int) -> int | None:
        """When a run that this node could take is next worth a look."""
        placements = self._leasing.placements
        return await self._store.transact(lambda s: s.turns.next_after(placements, after))

    async def idle(self) -> bool:
        """Wait for the attempts under way. True if nothing due by `last_time` is left to do."""
        await self.attempts.wait()
        store, now = self._store, self._clock.now()
        until = min(self.last_time, now)
        turns_until = now + (ONE_PASS_PATIENCE_MS if self.last_time <= now else 0)
        async with self._stepping:
            # First, because recording a result may let the next run in line start.
            if self.attempts.leases:
                return False
            waiting = await store.transact(lambda s: s.turns.waiting(turns_until, until))
            orphans = await store.transact(lambda session: session.runs.expired(until, 1))
            if orphans or any(map(self._leasing.can_run, waiting)):
                self.alarm.set(now + LOOK_AGAIN_MS)
                return False
            return True

    async def finish(self, grace: float) -> None:
        """Start no more runs, and give those under way `grace` seconds."""
        attempts = self.attempts
        async with self._stepping:
            self.last_time = 0
        await attempts.wait(grace)
        for lease in attempts.leases:
            attempts.cut_off(lease)
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while attempts.leases and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        await asyncio.gather(self.stop(), attempts.recorder.stop())

    async def _lease(self, tx: TimerTransaction, only: Collection[int]) -> Leased:
        now = self._clock.now()
        if not self.last_time:
            return Leased([], [], None, crowded=False)
        horizon = self._horizon.until(now)
        leased = await self._leasing.lease(tx, horizon, min(horizon, self.last_time), only)
        if leased.next_at is None or leased.next_at > now or horizon >= now:
            return leased
        self._horizon.ask(now)  # Also while a backlog is worked off, for the lines behind it.
        if horizon < leased.next_at:
            return leased._replace(next_at=now + self._horizon.look_again_ms(leased.next_at))
        return leased

    async def _stop_replaced(self) -> None:
        moment = time.monotonic()
        if moment - self._looked_at >= self._look_around_ms / 1000 and self.attempts.leases:
            self._looked_at = moment
            for lease in await self._store.transact(lambda session: session.runs.stopping()):
                self.attempts.cut_off(lease)

    async def _renew(self) -> None:
        leases = self.attempts.leases
        if leases and time.monotonic() - self._renewed_at < self._lease_ms / 4000:
            return
        began = time.monotonic()
        if leases:
            until = self._clock.now() + self._lease_ms
            held = await self._store.transact(lambda session: session.runs.renew(leases, until))
            for lease in leases - held:
                self.attempts.cut_off(lease)
        self._renewed_at = began

    async def _reap(self) -> None:
        store, moment = self._store, time.monotonic()
        # After an outage the owners get a turn to renew first.
        recovered = moment - max(store.returned_at, store.stalled_at) > self._lease_ms / 3000
        if moment - self._reaped_at < REAP_EVERY_SECONDS or not recovered:
            return
        self._reaped_at = moment
        now, mine = self._clock.now(), self.attempts.leases
        for run in await store.transact(lambda session: session.runs.expired(now, 200)):
            if (run.id, run.attempts) not in mine:
                failure = Failure("its node stopped answering before the attempt ended")
                self.attempts.recorder.add(Result(run, now, failure=failure, expired=True))
