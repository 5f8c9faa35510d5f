"""The periodic look at the store, which finds whatever no exact wake-up was armed for."""

from collections.abc import Sequence

from tornado.ioloop import PeriodicCallback

from ...schedules import format_time
from ..clock import Clock
from ..hooks import Hooks
from ..loop import Loop
from ..metrics import Metrics
from .firing import Firing


class Sweep(PeriodicCallback):
    def __init__(
        self,
        every_ms: int,
        clock: Clock,
        hooks: Hooks,
        metrics: Metrics,
        firing: Firing,
        others: Sequence[Loop],
    ) -> None:
        super().__init__(self.sweep, every_ms)
        self._clock = clock
        self._hooks = hooks
        self._metrics = metrics
        self._firing = firing
        self._others = others
        self._counted = 0

    def wake_all(self) -> None:
        for loop in (self._firing, *self._others):
            loop.alarm.set()

    async def sweep(self) -> None:
        self._tell_hooks("run:start")
        self.wake_all()
        if self._hooks:
            await self._firing.next_pass(self.callback_time / 2000)
            fired = self._metrics.fires.total()
            self._tell_hooks("run:complete", due_count=fired - self._counted)
            self._counted = fired

    def _tell_hooks(self, name: str, **facts: int) -> None:
        at = format_time(self._clock.now())
        self._hooks.dispatch({"event": name, "id": None, "at": at, **facts})

    def _update_next(self, current_time: float) -> None:
        # tornado counts from the last tick by the wall clock, so a step back would stall it.
        self._next_timeout = current_time + self.callback_time / 1000
