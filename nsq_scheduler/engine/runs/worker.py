"""The one loop that leases runs, makes their attempts side by side, and records the results."""

import asyncio
import math
import time
from collections.abc import Collection
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...bus.publisher import Publisher
from ...errors import Contended, Invalid, Misconfigured, SchedulerError, Unavailable
from ...model.action import Failure, Message, Work
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...model.ordering.stamp import NS_PER_MS
from ...model.runs.run import Run, kept_output
from ...model.timers.recovery import FAR_AHEAD_MS
from ...schedules import format_duration
from ...settings import Settings
from ...store.runs.rows import Lease
from .. import spans
from ..clock import Clock
from ..cluster.heartbeat import Heartbeat
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..horizon import Horizon
from ..loop import AT_ONCE, Loop
from .leasing import LOOK_AGAIN_MS, Leased, Leasing
from .results import Result, Results, lease_to_fail
from .room import Room

CUT_OFF = "cut off: its node stopped, or lost the lease"
#: How often a node looks for runs that another node made, and for its own that must stop.
LOOK_AROUND_MS = 250
#: How long to wait for more attempts to end, so that one lease fills all their slots.
GATHER_MS = 3
#: Results are stored this often, since a transaction costs as much as dozens of them.
RECORD_EVERY_MS = 25
#: While runs wait for a slot, results are stored when there are this many, or this often.
CROWDED_RESULTS = 192
CROWDED_RECORD_EVERY_MS = 100
#: Between looks for leases that have run out.
REAP_EVERY_SECONDS = 1
#: How long attempts get to clean up, and their results to be stored, when the daemon stops.
CLEAN_UP_SECONDS = 5
#: A node that makes one pass stays for a due run if its limit lets it start this soon.
ONE_PASS_PATIENCE_MS = 60_000


class Worker(Loop):
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        committer: Committer,
        catalog: Catalog,
        publisher: Publisher,
        horizon: Horizon,
        heartbeat: Heartbeat,
        results: Results,
    ) -> None:
        super().__init__(committer.wakeups.run_due)
        self._settings = settings
        self._clock = clock
        self._store = committer.store
        self._committer = committer
        self._catalog = catalog
        self._publisher = publisher
        self._horizon = horizon
        self._heartbeat = heartbeat
        self._results = results
        self._leasing = Leasing(settings.run_lease, clock, catalog, heartbeat.node)
        # The alarm ignores times beyond the next sweep, and there is none while the node stops.
        self._look_around_ms = min(LOOK_AROUND_MS, settings.run_lease // 6, settings.poll_every)
        #: No run due after this starts.
        self.last_time = 2**62
        self._resources = AsyncExitStack()
        #: What each type of action gets as `shared`.
        self._shared: dict[str, Any] = {}
        self._attempts: dict[Lease, tuple[Run, asyncio.Task[Result]]] = {}
        self._unrecorded: dict[Lease, Result] = {}
        #: Whether a due run may be waiting for an attempt to end.
        self._crowded = False
        #: False while a run's row is locked, so that finding which one takes no time.
        self._waits_for_locks = True
        self._record_at = AT_ONCE
        self._recording: asyncio.Task[None] | None = None
        self._renewed_at = self._reaped_at = self._looked_at = 0.0
        #: A step that comes later shows that the process was paused. And when that last happened.
        self._step_expected_by, self._resumed_at = math.inf, 0.0
        #: Locked while the store and `_attempts` may disagree about what this node has leased.
        self._stepping = asyncio.Lock()

    async def open(self) -> None:
        """Set up the actions. Raises Misconfigured."""
        for name, kind in self._catalog.work_types.items():
            resources = kind.resources(self._settings)
            self._shared[name] = await self._resources.enter_async_context(resources)

    async def close(self) -> None:
        await self._resources.aclose()

    async def step(self, wanted_at: int) -> int | None:
        async with self._stepping:
            await self._renew_leases()
            await self._reap()
            await self._stop_unwanted()
            self._begin_recording()
            try:
                await self._start_runs()
            except (Unavailable, Misconfigured):
                raise
            except Exception:
                if not self._leasing.chosen:
                    raise
                await contain(self._leasing.chosen, self._start_runs, self._fail_unstartable)
        if self._unrecorded and not self._recording:
            self.alarm.set(self._record_at)
        if self._crowded or self._leases or self._heartbeat.others:
            return self._clock.now() + self._look_around_ms
        return None

    async def next_wakeup(self, after: int) -> int | None:
        """When a run that this node could take is next worth a look."""
        placements = self._leasing.placements
        return await self._store.transact(lambda s: s.lines.next_after(placements, after))

    async def idle(self) -> bool:
        """Wait for the attempts under way. True if nothing due by `last_time` is left to do."""
        await self._wait_for_attempts()
        store, now = self._store, self._clock.now()
        until = min(self.last_time, now)
        wakeups_until = now + (ONE_PASS_PATIENCE_MS if self.last_time <= now else 0)
        async with self._stepping:
            # First, because recording a result may let the next run in line start.
            if self._leases:
                return False
            waiting = await store.transact(lambda s: s.lines.waiting(wakeups_until, until))
            orphans = await store.transact(lambda session: session.runs.expired(until, 1))
            if orphans or any(map(self._leasing.can_run, waiting)):
                self.alarm.set(now + LOOK_AGAIN_MS)
                return False
            return True

    async def finish(self, grace: float) -> None:
        """Start no more runs, give those under way `grace` seconds, and stop."""
        async with self._stepping:
            self.last_time = 0
        await self._wait_for_attempts(grace)
        self._cut_off(self._leases)
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while self._leases and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        await self.stop()
        if self._recording:
            await asyncio.wait([self._recording])
        await self.close()

    # Leases

    @property
    def _leases(self) -> set[Lease]:
        return self._attempts.keys() | self._unrecorded.keys()

    async def _start_runs(self, only: Collection[int] = ()) -> None:
        self._crowded = True  # Until the lease knows better, so that no freed slot is missed.
        leased = await self._committer.commit(lambda tx: self._lease(tx, only))
        self._crowded = leased.crowded
        for run, start_at in leased.starting:
            task = asyncio.create_task(self._attempt(run, start_at))
            self._attempts[run.id, run.attempts] = run, task
            task.add_done_callback(partial(self._attempt_ended, run))
        for run in leased.too_late:
            self._add(Result(run, self._clock.now(), too_late=True))
        self.alarm.set(leased.next_at)
        if leased.crowded and leased.starting:  # Or the next lease might be for a single slot.
            await self._wait_for_attempts(GATHER_MS / 1000)

    async def _lease(self, tx: TimerTransaction, only: Collection[int]) -> Leased:
        now, results = self._clock.now(), self._unrecorded.values()
        room = Room(self._settings, (run for run, _ in self._attempts.values()), len(results))
        if not self.last_time or room.free <= 0:
            self._record_at = min(self._record_at, now + GATHER_MS)  # Results take up slots too.
            return Leased([], [], None, crowded=bool(self.last_time))
        holds = {r.run.job.route.limit_key for r in results if r.failure and r.failure.throttled}
        horizon = self._horizon.until(now)
        until = min(horizon, self.last_time)
        leased = await self._leasing.lease(tx, room, holds, horizon, until, only)
        if leased.next_at is None or leased.next_at > now or horizon >= now:
            return leased
        self._horizon.ask(now)  # Also while a backlog is worked off, for the lines behind it.
        if horizon < leased.next_at:
            return leased._replace(next_at=now + self._horizon.look_again_ms(leased.next_at))
        return leased

    async def _fail_unstartable(self, run_id: int, fault: Invalid) -> None:
        node, now = self._heartbeat.node.name, self._clock.now()
        failure = Failure(f"it could not be started: {fault}", final=True)
        for run in await self._store.transact(lambda s: lease_to_fail(s, [run_id], node, now)):
            self._add(Result(run, now, failure=failure))

    async def _renew_leases(self) -> None:
        began, lease_ms = time.monotonic(), self._settings.run_lease
        if self._attempts or self._unrecorded:
            if began - self._renewed_at < lease_ms / 4000:
                return
            leases, until = self._leases, self._clock.now() + lease_ms
            renewed = await self._store.transact(lambda session: session.runs.renew(leases, until))
            self._cut_off(leases - renewed)
        self._renewed_at = began

    async def _reap(self) -> None:
        """Fail the attempts whose leases have run out."""
        store, moment = self._store, time.monotonic()
        if moment > self._step_expected_by:
            self._resumed_at = moment
        half_lease = self._settings.run_lease / 2000
        self._step_expected_by = moment + half_lease if self._heartbeat.others else math.inf
        # After an outage, or a pause that they may have shared, owners get time to renew first.
        recovered_for = moment - max(store.returned_at, store.stalled_at, self._resumed_at)
        is_due = moment - self._reaped_at >= REAP_EVERY_SECONDS
        if not is_due or recovered_for <= self._settings.run_lease / 3000:
            return
        self._reaped_at = moment
        now, mine = self._clock.now(), self._leases
        for run in await store.transact(lambda session: session.runs.expired(now, 200)):
            if (run.id, run.attempts) not in mine:
                failure = Failure("its node stopped answering before the attempt ended")
                self._add(Result(run, now, failure=failure, expired=True))

    # Attempts

    async def _attempt(self, run: Run, start_at: int) -> Result:
        output, failure = "", None
        try:
            if run.job.route.spacing_us:
                await asyncio.sleep(self._clock.seconds_until(start_at))
            fire, tracer = replace(run.job.fire, payload=run.payload), spans.tracer
            with tracer.attempt(run, fire) if tracer and fire.trace else nullcontext():
                output = str(await self._perform(run, fire) or "")
        except Failure as error:
            is_cut_off = self._attempts[run.id, run.attempts][1].cancelling()
            output, failure = str(error.output), Failure(CUT_OFF) if is_cut_off else error
            # Or it would keep the payload alive until the result is stored.
            error.__traceback__ = error.__context__ = error.__cause__ = None
        except SchedulerError as error:  # Its text is our own, and quotes no secret.
            failure = Failure(f"{type(error).__name__}: {error}")
        except (Exception, SystemExit) as error:
            failure = Failure.of(error)
            output = failure.output
        ended_at = self._clock.now()
        if failure and failure.retry_after:
            # `now` may lag, which would cut that wait short. A wrong clock must not prolong it.
            ended_at = min(self._clock.latest_ns() // NS_PER_MS + 1, ended_at + FAR_AHEAD_MS)
        return Result(run, ended_at, output and kept_output(output), failure)

    async def _perform(self, run: Run, fire: Fire) -> str:
        action = self._catalog.read(run.job.action)
        if isinstance(action, Message):  # One that nsqd refused, retried by hand.
            bodies = {action.topic: [action.body(fire)]}
            for refusal in await self._publisher.publish(bodies):
                raise Failure(refusal.reason)
            return ""
        assert isinstance(action, Work)
        try:
            async with asyncio.timeout(action.timeout / 1000) as deadline:
                return await action.run(fire, self._shared[action.type])
        except (TimeoutError, Failure) as error:
            if not deadline.expired():
                raise
            # An action may answer its cancellation with a Failure, to keep its output.
            output = error.output if isinstance(error, Failure) else ""
            reason = f"timed out after {format_duration(action.timeout)}"
            raise Failure(reason, output=output) from None

    def _attempt_ended(self, run: Run, task: asyncio.Task[Result]) -> None:
        del self._attempts[run.id, run.attempts]
        run.payload, now = b"", self._clock.now()
        self._add(Result(run, now, failure=Failure(CUT_OFF)) if task.cancelled() else task.result())
        if self._crowded:
            self.alarm.set(now + GATHER_MS if self._attempts else AT_ONCE)

    async def _stop_unwanted(self) -> None:
        """Cut off the attempts of runs that were dismissed or replaced, on whichever node."""
        moment = time.monotonic()
        if self._attempts and moment - self._looked_at >= self._look_around_ms / 1000:
            self._looked_at = moment
            self._cut_off(await self._store.transact(lambda session: session.runs.stopping()))

    def _cut_off(self, leases: set[Lease]) -> None:
        for lease in leases & self._attempts.keys():
            _, task = self._attempts[lease]
            if not task.cancelling():  # Only once, so that it gets to finish cleaning up.
                task.cancel()

    async def _wait_for_attempts(self, seconds: float | None = None) -> None:
        if self._attempts:
            await asyncio.wait([task for _, task in self._attempts.values()], timeout=seconds)

    # Results

    def _add(self, result: Result) -> None:
        self._unrecorded[result.lease] = result
        # A run counts towards its limit's concurrency until its result is stored.
        if result.run.job.route.concurrency or len(self._unrecorded) == CROWDED_RESULTS:
            self._record_at = AT_ONCE
        if not self._recording:
            self.alarm.set(self._record_at)

    def _begin_recording(self) -> None:
        """One batch at a time is stored beside the leases, so neither waits for the other."""
        if self._recording:
            if not self._recording.done():
                return
            ended, self._recording = self._recording, None
            ended.result()
        now = self._clock.now()
        # A time further off than the longest pause means that the clock has been set back.
        if not self._unrecorded or 0 < self._record_at - now <= CROWDED_RECORD_EVERY_MS:
            return
        self._record_at = now + (CROWDED_RECORD_EVERY_MS if self._crowded else RECORD_EVERY_MS)
        self._recording = asyncio.create_task(self._record())
        self._recording.add_done_callback(lambda _: self.alarm.set())

    async def _record(self) -> None:
        batch = list(self._unrecorded.values())[: self._settings.scheduler_batch_size]
        locked: list[Result] = []
        await contain(batch, self._store_results, self._fail_unstorable, locked.append)
        self._waits_for_locks = not locked

    async def _store_results(self, batch: list[Result]) -> None:
        try:
            record = partial(self._results.record, results=batch)
            left = await self._committer.commit(record, wait=self._waits_for_locks)
        except Contended:
            self._waits_for_locks = False
            raise
        for result in batch:
            del self._unrecorded[result.lease]
        self._unrecorded |= {result.lease: result for result in left}  # Last in the next batch.

    async def _fail_unstorable(self, result: Result, fault: Invalid) -> None:
        """If the failure cannot be stored either, the run's lease is left to run out."""
        del self._unrecorded[result.lease]
        failure = Failure(f"its result could not be stored: {fault}", final=True)
        if str(result.failure) != str(failure):
            self._add(Result(result.run, result.at, "", failure, result.expired))
