"""Makes the attempts that this node has leased, side by side."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from typing import Any

from ...bus.publisher import Publisher
from ...model.action import Failure, Message, Work
from ...model.catalog import Catalog
from ...model.run import OUTPUT_KEPT, Route, Run
from ...schedules import format_duration
from ...settings import Settings
from ..clock import Clock
from ..loop import Alarm
from .recorder import Recorder
from .results import Result

CUT_OFF = "cut off: its node stopped, or lost the lease"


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
        self._tasks: dict[tuple[int, int], asyncio.Task[None]] = {}
        self._per_target: Counter[tuple[str, str]] = Counter()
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
    def leases(self) -> set[tuple[int, int]]:
        """The run id and attempt number of each that is under way or yet to be recorded."""
        return {*self._tasks, *((r.run.id, r.run.attempts) for r in self.recorder.pending)}

    def room(self, route: Route, planned: Counter[tuple[str, str]]) -> int:
        """How many more runs of this route may start, beyond those `planned` for each target."""
        settings = self._settings
        target = route.type, route.target
        taken = self._per_target[target] + planned[target]
        # Results keep their slots until they are stored, so that they cannot pile up.
        in_hand = len(self._tasks) + len(self.recorder.pending)
        free = settings.max_concurrent_runs - in_hand - planned.total()
        # A target never takes more than it leaves, so dead ones cannot use up all the slots.
        return min(settings.max_runs_per_target, (free + taken + 1) // 2) - taken

    def begin(self, run: Run) -> None:
        lease, target = (run.id, run.attempts), (run.job.route.type, run.job.route.target)

        def forget(task: asyncio.Task[None]) -> None:
            del self._tasks[lease]
            self._per_target[target] -= 1
            if not self._per_target[target]:
                del self._per_target[target]
            if task.cancelled():
                now = self._clock.now()
                self.recorder.add(Result(run, now, failure=Failure(CUT_OFF)))
            self._made_room()

        self._per_target[target] += 1
        self._tasks[lease] = asyncio.create_task(self._attempt(run))
        self._tasks[lease].add_done_callback(forget)

    def cut_off(self, lease: tuple[int, int]) -> None:
        # Only once, so that an attempt which is cleaning up gets to finish that.
        if (task := self._tasks.get(lease)) and not task.cancelling():
            task.cancel()

    async def wait(self, seconds: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)

    def _made_room(self) -> None:
        if self.crowded:
            self._run_due.set()

    async def _attempt(self, run: Run) -> None:
        output, failure = "", None
        try:
            output = await self._perform(run) or ""
        except Failure as error:
            cut_off = self._tasks[run.id, run.attempts].cancelling()
            output, failure = error.output, Failure(CUT_OFF) if cut_off else error
        except (Exception, SystemExit) as error:
            failure = Failure(f"{type(error).__name__}: {error}")
        kept = str(output)[-OUTPUT_KEPT:]
        self.recorder.add(Result(run, self._clock.now(), kept, failure))

    async def _perform(self, run: Run) -> str:
        action, fire = self._catalog.read(run.job.action), run.job.fire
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
