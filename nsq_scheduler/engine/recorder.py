"""Stores the results of attempts in batches, while the next attempts are already at work."""

from collections.abc import Callable

from . import results
from .change import make_change
from .context import Context
from .loop import AT_ONCE, Alarm, Loop
from .results import Result

#: A trickle of results is stored this often (ms), to leave the connection to timers that are due.
RECORD_EVERY = 25
#: This many are worth a transaction at once.
WORTH_A_BATCH = 64


class Recorder(Loop):
    def __init__(self, context: Context, on_recorded: Callable[[], None]) -> None:
        super().__init__(Alarm(context.clock))
        self._context = context
        self._on_recorded = on_recorded
        self._rested_at = AT_ONCE
        #: Until they are committed.
        self.pending: list[Result] = []

    def add(self, result: Result) -> None:
        self.pending.append(result)
        self.alarm.set(self._next_turn())

    async def step(self, wanted_at: int) -> int | None:
        context = self._context
        batch = self.pending[: context.settings.scheduler_batch_size]
        if batch:
            self._rested_at = context.clock.now() + RECORD_EVERY
            left = await make_change(context, lambda change: results.record(change, batch))
            self.pending[: len(batch)] = left
            self._on_recorded()
        return self._next_turn() if self.pending else None

    def _next_turn(self) -> int:
        # No later than that from now, in case the database's clock has been set back.
        rested_at = min(self._rested_at, self._context.clock.now() + RECORD_EVERY)
        return AT_ONCE if len(self.pending) >= WORTH_A_BATCH else rested_at
