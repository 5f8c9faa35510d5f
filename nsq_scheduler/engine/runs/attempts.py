"""Makes the attempts that this node has leased, side by side."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...bus.publisher import Publisher
from ...model.action import Failure, Message, Work
from ...model.catalog import Catalog
from ...model.runs.run import OUTPUT_KEPT, Run
from ...schedules import format_duration
from ...settings import Settings
from ...store.runs.rows import Lease
from ..clock import Clock
from ..loop import AT_ONCE, Alarm
from .recorder import Recorder
from .results import Result
from .room import Room

CUT_OFF = "cut off: its node stopped, or lost the lease"
#: How long to wait for more attempts to end, so that one lease fills all their slots.
GATHER_MS = 3


class Attempts:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        catalog: Catalog,
        publisher: Publisher,
        recorder: Recorder,
        run_due: Alarm,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._catalog = catalog
        self._publisher = publisher
        self._run_due = run_due
        self._resources = AsyncExitStack()
        self._shared: dict[str, Any] = {}
        self._tasks: dict[Lease, asyncio.Task[Result]] = {}
        self._runs: dict[Lease, Run] = {}
        self.recorder = recorder
        recorder.on_recorded = self._made_room
        #: Whether a due run may be waiting for room, so that the runner wants to hear of any.
        self.crowded = False

    async def open(self) -> None:
        for name, kind in self._catalog.work_types.items():
            resources = kind.resources(self._settings)
            self._shared[name] = await self._resources.enter_async_context(resources)

    async def close(self) -> None:
        await self._resources.aclose()

    @property
    def leases(self) -> set[Lease]:
        """Those that are under way or yet to be recorded."""
        return self._tasks.keys() | self.recorder.pending.keys()

    def room(self) -> Room:
        self.crowded = True  # Until the lease knows better: it would miss room made meanwhile.
        return Room(self._settings, self._runs.values(), len(self.recorder.pending))

    def begin(self, run: Run, start_at: int) -> None:
        lease = run.id, run.attempts
        self._runs[lease] = run
        self._tasks[lease] = task = asyncio.create_task(self._attempt(run, start_at))
        task.add_done_callback(partial(self._end, lease))

    def cut_off(self, lease: Lease) -> None:
        # Only once, so that an attempt which is cleaning up gets to finish that.
        if (task := self._tasks.get(lease)) and not task.cancelling():
            task.cancel()

    async def wait(self, seconds: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)

    def _end(self, lease: Lease, task: asyncio.Task[Result]) -> None:
        del self._tasks[lease]
        run = self._runs.pop(lease)
        run.payload = b""
        if task.cancelled():
            self.recorder.add(Result(run, self._clock.now(), failure=Failure(CUT_OFF)))
        else:
            self.recorder.add(task.result())
        self._made_room()

    def _made_room(self) -> None:
        if self.crowded:
            self._run_due.set(self._clock.now() + GATHER_MS if self._tasks else AT_ONCE)

    async def _attempt(self, run: Run, start_at: int) -> Result:
        output, failure = "", None
        try:
            if run.job.route.spacing_us:
                await asyncio.sleep(self._clock.seconds_until(start_at))
            output = str(await self._perform(run) or "")
        except Failure as error:
            cut_off = self._tasks[run.id, run.attempts].cancelling()
            output, failure = str(error.output), Failure(CUT_OFF) if cut_off else error
            # Or it would keep the payload alive until the result is stored.
            error.__traceback__ = error.__context__ = error.__cause__ = None
        except (Exception, SystemExit) as error:
            failure = Failure(f"{type(error).__name__}: {error}")
        return Result(run, self._clock.now(), output[-OUTPUT_KEPT:], failure)

    async def _perform(self, run: Run) -> str:
        action = self._catalog.read(run.job.action)
        fire = replace(run.job.fire, payload=run.payload)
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
