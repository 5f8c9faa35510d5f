"""Stores the results of attempts in batches, while the next attempts are already at work."""

from collections.abc import Callable

from ..clock import Clock
from ..committer import Committer
from ..loop import AT_ONCE, Alarm, Loop
from .results import Result, Results

#: A trickle of results is stored this often, to leave the connection to timers that are due.
RECORD_EVERY_MS = 25
#: This many are worth a transaction at once.
WORTH_A_BATCH = 64


class Recorder(Loop):
    def __init__(
        self, clock: Clock, committer: Committer, results: Results, batch_size: int
    ) -> None:
        super().__init__(Alarm(clock))
        self._clock = clock
        self._committer = committer
        self._results = results
        self._batch_size = batch_size
        self.on_recorded: Callable[[], None] = lambda: None
        self._rested_at = AT_ONCE
        #: Until they are committed.
        self.pending: list[Result] = []

    def add(self, result: Result) -> None:
        self.pending.append(result)
        self.alarm.set(self._next_turn())

    async def step(self, wanted_at: int) -> int | None:
        batch = self.pending[: self._batch_size]
        if batch:
            self._rested_at = self._clock.now() + RECORD_EVERY_MS
            left = await self._committer.commit(lambda tx: self._results.record(tx, batch))
            self.pending[: len(batch)] = left
            self.on_recorded()
        return self._next_turn() if self.pending else None

    def _next_turn(self) -> int:
        # No later than that from now, in case the database's clock has been set back.
        rested_at = min(self._rested_at, self._clock.now() + RECORD_EVERY_MS)
        return AT_ONCE if len(self.pending) >= WORTH_A_BATCH else rested_at
