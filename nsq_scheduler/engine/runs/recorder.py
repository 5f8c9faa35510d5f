"""Stores the results of attempts in batches, while the next attempts are already at work."""

from collections.abc import Callable

from ...errors import Contended, Invalid
from ...model.action import Failure
from ..clock import Clock
from ..committer import Committer
from ..containment import contain
from ..loop import AT_ONCE, Alarm, Loop
from .results import Result, Results

#: A trickle of results is stored this often, to leave the connection to timers that are due.
RECORD_EVERY_MS = 25
#: A flood is stored less often, since each transaction costs as much as dozens of results.
FLOOD_RESULTS = 32
FLOOD_EVERY_MS = 100
#: This many are worth a transaction at once.
WORTH_A_BATCH = 256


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
        #: False while a run's row is locked, so that finding which one takes no time.
        self._waits = True
        #: Until they are committed, by run id and attempt.
        self.pending: dict[tuple[int, int], Result] = {}

    def add(self, result: Result) -> None:
        self.pending[_lease(result)] = result
        if result.run.job.route.concurrency:  # It holds its place until it is stored.
            self.alarm.set()
        elif len(self.pending) in (1, WORTH_A_BATCH):
            self.alarm.set(self._next_turn())

    def keys_to_hold(self) -> set[str]:
        """Those that a receiver has asked to slow down, which the store does not know yet."""
        results = self.pending.values()
        return {r.run.job.route.limit_key for r in results if r.failure and r.failure.throttled}

    async def step(self, wanted_at: int) -> int | None:
        batch = list(self.pending.values())[: self._batch_size]
        rest_ms = FLOOD_EVERY_MS if len(batch) >= FLOOD_RESULTS else RECORD_EVERY_MS
        self._rested_at = self._clock.now() + rest_ms
        locked: list[Result] = []
        await contain(batch, self._record, self._set_aside, locked.append)
        self._waits = not locked
        if batch and all(_lease(result) in self.pending for result in batch):
            return self._rested_at  # Others hold their timers.
        return self._next_turn() if self.pending else None

    async def _record(self, batch: list[Result]) -> None:
        try:
            left = await self._committer.commit(
                lambda tx: self._results.record(tx, batch), self._waits
            )
        except Contended:
            self._waits = False
            raise
        for result in batch:
            del self.pending[_lease(result)]
        self.pending |= {_lease(result): result for result in left}  # To the back of the line.
        self.on_recorded()

    async def _set_aside(self, result: Result, fault: Invalid) -> None:
        """Fail the run. If that cannot be stored either, let its lease run out."""
        del self.pending[_lease(result)]
        failure = Failure(f"its result could not be stored: {fault}", final=True)
        if str(result.failure) != str(failure):
            self.add(Result(result.run, result.at, "", failure, result.expired))

    def _next_turn(self) -> int:
        # No later than that from now, in case the database's clock has been set back.
        rested_at = min(self._rested_at, self._clock.now() + FLOOD_EVERY_MS)
        return AT_ONCE if len(self.pending) >= WORTH_A_BATCH else rested_at


def _lease(result: Result) -> tuple[int, int]:
    return result.run.id, result.run.attempts
