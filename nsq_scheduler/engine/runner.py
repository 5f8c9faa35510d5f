"""Leases runs, keeps the leases alive, and writes off those of nodes that died."""

import asyncio
import time
from collections import Counter
from typing import NamedTuple

from ..model.action import Failure
from ..model.run import Route, Run, RunState
from ..store import runs, timers
from . import results
from .attempts import Attempts
from .catch_up import CatchUp
from .change import Change, make_change
from .context import Context
from .loop import AT_ONCE, Loop
from .presence import Presence
from .results import Result

#: How often (ms) a node with company looks for runs that another node made.
LOOK_FOR_RUNS = 250
#: How soon (ms) it looks again at a run that is due but held back.
HELD_UP = 10
#: Seconds between looks for leases that have run out.
REAP_EVERY = 1
#: Seconds that attempts get to clean up, and their results to be stored, when the daemon stops.
LAST_WORDS = 5


class _Take(NamedTuple):
    leased: list[Run]
    #: When to look again.
    next_at: int | None
    #: Whether some route was stopped by lack of room.
    crowded: bool


class Runner(Loop):
    def __init__(self, context: Context, catch_up: CatchUp, presence: Presence) -> None:
        super().__init__(context.run_due)
        self._context = context
        self._catch_up = catch_up
        self._presence = presence
        self.attempts = Attempts(context)
        self._lease = context.settings.run_lease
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
        context, attempts = self._context, self.attempts
        await self._renew()
        await self._reap()
        attempts.crowded = True  # Until `_take` knows better: it may miss room made meanwhile.
        leased, next_at, attempts.crowded = await make_change(context, self._take)
        for run in leased:
            attempts.begin(run)

        now = context.clock.now()
        if attempts.leases:
            # Within the alarm's reach, because there is no sweep while the node stops.
            self.alarm.set(now + min(self._lease // 6, context.settings.poll_every))
        if self._presence.others:
            self.alarm.set(now + LOOK_FOR_RUNS)
        return next_at

    async def idle(self) -> bool:
        """Wait for the attempts under way. True if nothing due by `last_time` is left to do."""
        await self.attempts.wait()
        database, now = self._context.database, self._context.clock.now()
        until = min(self.last_time, now)
        async with self._stepping:
            # First, because recording a result may let the next run in line start.
            if self.attempts.leases:
                return False
            waiting = await database.transact(runs.waiting_routes)
            orphans = await database.transact(lambda tx: runs.expired(tx, until, 1))
            if orphans or any(at <= until and self._can_run(route) for route, at in waiting):
                self.alarm.set(now + HELD_UP)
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
        deadline = time.monotonic() + LAST_WORDS
        while attempts.leases and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        await asyncio.gather(self.stop(), attempts.recorder.stop())

    def _can_run(self, route: Route) -> bool:
        if route.type in self._context.work_types:
            return self._presence.can_run(*route)
        # A refused message that was retried by hand, or a damaged run that must fail.
        return route.type in self._context.catalog.types or not route.type

    async def _take(self, change: Change) -> _Take:
        """Lease what this node has room for."""
        tx, now = change.tx, self._context.clock.now()
        routes = sorted((at, r) for r, at in await runs.waiting_routes(tx) if self._can_run(r))
        routes = [(at, route) for at, route in routes if at <= self.last_time]
        if not routes or routes[0][0] > now:
            return _Take([], routes[0][0] if routes else None, crowded=False)
        until = min(await self._catch_up.horizon(tx, now), self.last_time)
        # An outage or a long backlog is not worth a hundred looks a second.
        soon = now + (HELD_UP if now - until < 1000 else LOOK_FOR_RUNS)
        taken: list[Run] = []
        planned: Counter[tuple[str, str]] = Counter()
        again, crowded = [], False
        for at, route in routes:
            room = self.attempts.room(route, planned)
            may_take = room > 0 and at <= until
            found = await runs.take_waiting(tx, route, until, room) if may_take else []
            planned[route.type, route.target] += len(found)
            taken += found
            if len(found) < room:
                again.append(max(at, soon))
            else:
                crowded = True
        leased = await self._begin(change, taken, now)
        next_at = AT_ONCE if len(leased) < len(taken) else min(again, default=None)
        return _Take(leased, next_at, crowded)

    async def _begin(self, change: Change, taken: list[Run], now: int) -> list[Run]:
        rows = await timers.read(change.tx, [run.job.fire.timer_id for run in taken], gated=True)
        leased = []
        for run in taken:
            row = rows.get(run.job.fire.timer_id)
            if row is None:
                continue
            if results.disowned(run, row.timer):  # By a tag that has not been walked yet.
                run.state, run.at = RunState.CANCELLED, now
                continue
            run.state, run.at = RunState.RUNNING, now + self._lease
            run.begin_attempt(self._presence.node.name, now)
            facts = {"fire_id": run.job.fire.id, "attempt": run.attempts}
            change.announce(row.timer, "task:start", now, **facts)
            leased.append(run)
        await runs.save(change.tx, taken)
        return leased

    async def _renew(self) -> None:
        leases = self.attempts.leases
        if leases and time.monotonic() - self._renewed_at < self._lease / 4000:
            return
        began = time.monotonic()
        if leases:
            until = self._context.clock.now() + self._lease
            held = await self._context.database.transact(lambda tx: runs.renew(tx, leases, until))
            for lease in leases - held:
                self.attempts.cut_off(lease)
        self._renewed_at = began

    async def _reap(self) -> None:
        database, moment = self._context.database, time.monotonic()
        # After an outage the owners get a turn to renew first.
        recovered = moment - max(database.returned_at, database.stalled_at) > self._lease / 3000
        if moment - self._reaped_at < REAP_EVERY or not recovered:
            return
        self._reaped_at = moment
        now, mine = self._context.clock.now(), self.attempts.leases
        for run in await database.transact(lambda tx: runs.expired(tx, now, 200)):
            if (run.id, run.attempts) not in mine:
                failure = Failure("its node stopped answering before the attempt ended")
                self.attempts.recorder.add(Result(run, now, failure=failure, expired=True))
