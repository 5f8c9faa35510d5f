"""Leases runs, keeps the leases alive, and writes off those of nodes that died."""

import asyncio
import time
from collections import Counter
from typing import NamedTuple

from ...model.action import Failure
from ...model.catalog import Catalog
from ...model.run import Route, Run, RunState
from ...settings import Settings
from ...store.store import Store
from ..clock import Clock
from ..cluster.offers import Offers
from ..cluster.presence import Presence
from ..committer import Committer, TimerTransaction
from ..firing.catch_up import CatchUp
from ..loop import AT_ONCE, Loop
from .attempts import Attempts
from .results import Result, disowned

#: How often a node with company looks for runs that another node made.
LOOK_FOR_RUNS_MS = 250
#: How soon it looks again at a run that is due but held back.
LOOK_AGAIN_MS = 10
#: Between looks for leases that have run out.
REAP_EVERY_SECONDS = 1
#: How long attempts get to clean up, and their results to be stored, when the daemon stops.
CLEAN_UP_SECONDS = 5


class _Take(NamedTuple):
    leased: list[Run]
    #: When to look again.
    next_at: int | None
    #: Whether some route was stopped by lack of room.
    crowded: bool


class Runner(Loop):
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        store: Store,
        committer: Committer,
        catalog: Catalog,
        catch_up: CatchUp,
        presence: Presence,
        offers: Offers,
        attempts: Attempts,
    ) -> None:
        super().__init__(committer.wakeups.run_due)
        self._settings = settings
        self._clock = clock
        self._store = store
        self._committer = committer
        self._catalog = catalog
        self._catch_up = catch_up
        self._presence = presence
        self._offers = offers
        self.attempts = attempts
        self._lease = self._settings.run_lease
        self._renewed_at = self._reaped_at = 0.0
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
        attempts.crowded = True  # Until `_take` knows better: it may miss room made meanwhile.
        leased, next_at, attempts.crowded = await self._committer.commit(self._take)
        for run in leased:
            attempts.begin(run)

        now = self._clock.now()
        if attempts.leases:
            # Within the alarm's reach, because there is no sweep while the node stops.
            self.alarm.set(now + min(self._lease // 6, self._settings.poll_every))
        if self._presence.others:
            self.alarm.set(now + LOOK_FOR_RUNS_MS)
        return next_at

    async def idle(self) -> bool:
        """Wait for the attempts under way. True if nothing due by `last_time` is left to do."""
        await self.attempts.wait()
        store, now = self._store, self._clock.now()
        until = min(self.last_time, now)
        async with self._stepping:
            # First, because recording a result may let the next run in line start.
            if self.attempts.leases:
                return False
            waiting = await store.transact(lambda session: session.runs.waiting_routes())
            orphans = await store.transact(lambda session: session.runs.expired(until, 1))
            if orphans or any(at <= until and self._can_run(route) for route, at in waiting):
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

    def _can_run(self, route: Route) -> bool:
        if route.type in self._catalog.work_types:
            return self._offers.can_run(*route)
        # A refused message that was retried by hand, or a damaged run that must fail.
        return route.type in self._catalog.types or not route.type

    async def _take(self, tx: TimerTransaction) -> _Take:
        """Lease what this node has room for."""
        session, now = tx.session, self._clock.now()
        routes = sorted(
            (at, r) for r, at in await session.runs.waiting_routes() if self._can_run(r)
        )
        routes = [(at, route) for at, route in routes if at <= self.last_time]
        if not routes or routes[0][0] > now:
            return _Take([], routes[0][0] if routes else None, crowded=False)
        until = min(await self._catch_up.horizon(session, now), self.last_time)
        # An outage or a long backlog is not worth a hundred looks a second.
        soon = now + (LOOK_AGAIN_MS if now - until < 1000 else LOOK_FOR_RUNS_MS)
        taken: list[Run] = []
        planned: Counter[tuple[str, str]] = Counter()
        again, crowded = [], False
        for at, route in routes:
            room = self.attempts.room(route, planned)
            may_take = room > 0 and at <= until
            found = await session.runs.take_waiting(route, until, room) if may_take else []
            planned[route.type, route.target] += len(found)
            taken += found
            if len(found) < room:
                again.append(max(at, soon))
            else:
                crowded = True
        leased = await self._begin(tx, taken, now)
        next_at = AT_ONCE if len(leased) < len(taken) else min(again, default=None)
        return _Take(leased, next_at, crowded)

    async def _begin(self, tx: TimerTransaction, taken: list[Run], now: int) -> list[Run]:
        rows = await tx.session.timers.read([run.job.fire.timer_id for run in taken], gated=True)
        leased = []
        for run in taken:
            row = rows.get(run.job.fire.timer_id)
            if row is None:
                continue
            if disowned(run, row.timer):  # By a tag that has not been walked yet.
                run.state, run.at = RunState.CANCELLED, now
                continue
            run.state, run.at = RunState.RUNNING, now + self._lease
            run.begin_attempt(self._presence.node.name, now)
            facts = {"fire_id": run.job.fire.id, "attempt": run.attempts}
            tx.announce(row.timer, "task:start", now, **facts)
            leased.append(run)
        await tx.session.runs.save(taken)
        return leased

    async def _renew(self) -> None:
        leases = self.attempts.leases
        if leases and time.monotonic() - self._renewed_at < self._lease / 4000:
            return
        began = time.monotonic()
        if leases:
            until = self._clock.now() + self._lease
            held = await self._store.transact(lambda session: session.runs.renew(leases, until))
            for lease in leases - held:
                self.attempts.cut_off(lease)
        self._renewed_at = began

    async def _reap(self) -> None:
        store, moment = self._store, time.monotonic()
        # After an outage the owners get a turn to renew first.
        recovered = moment - max(store.returned_at, store.stalled_at) > self._lease / 3000
        if moment - self._reaped_at < REAP_EVERY_SECONDS or not recovered:
            return
        self._reaped_at = moment
        now, mine = self._clock.now(), self.attempts.leases
        for run in await store.transact(lambda session: session.runs.expired(now, 200)):
            if (run.id, run.attempts) not in mine:
                failure = Failure("its node stopped answering before the attempt ended")
                self.attempts.recorder.add(Result(run, now, failure=failure, expired=True))
