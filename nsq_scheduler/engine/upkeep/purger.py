"""Forgets what is long over, and fails the runs whose node will not come back."""

from dataclasses import dataclass, field
from functools import partial

import structlog

from ...model.action import Failure
from ...store.timers.purge import PurgeCursor
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..horizon import Horizon
from ..loop import AT_ONCE, Alarm, Loop, all_of
from ..metrics import Metrics
from ..runs.results import Result, Results, lease_to_fail

log = structlog.get_logger()

BATCH_ROWS = 1000
#: While the node takes commands or fires, timers are purged a few at a time, with rests between.
FEWEST_TIMERS, REST_MS = 400, 30
#: Otherwise, or once a round has taken this long, the batches grow, and the largest go in pairs.
HURRY_AFTER_MS, MOST_TIMERS = 5000, 5000
#: The longest time between purges.
PURGE_EVERY_MS = 5000
#: A run that only one node may take fails once that node has been gone this long.
NODE_GONE_FOR_MS = 600_000
#: Fewer at a time, since their payloads are read.
STRANDED_RUNS = 10


@dataclass
class _Round:
    """Its times are fixed, or under steady traffic it would never end."""

    now: int
    before: int
    cursor: PurgeCursor = field(default_factory=PurgeCursor)
    found_timers: bool = False
    batch_size: int = FEWEST_TIMERS


class Purger(Loop):
    def __init__(
        self,
        keep_finished_ms: int,
        clock: Clock,
        committer: Committer,
        horizon: Horizon,
        results: Results,
        metrics: Metrics,
    ) -> None:
        super().__init__(Alarm(clock))
        self._keep_finished_ms = keep_finished_ms
        self._clock = clock
        self._committer = committer
        self._horizon = horizon
        self._results = results
        self._metrics = metrics
        self._commands_and_fires = 0
        self._every = min(PURGE_EVERY_MS, keep_finished_ms // 2)
        self._purged_at = 0
        self._round: _Round | None = None

    async def step(self, wanted_at: int) -> int | None:
        now = self._clock.now()
        if 0 <= now - self._purged_at < self._every:
            return None
        current, self._round = self._round, None  # After a failure, it begins afresh.
        if current is None:
            # A command still on its way needs the tombstones of its time.
            before = await self._horizon.applied() - self._keep_finished_ms
            current = _Round(self._clock.now(), before)
        commit, store = self._committer.commit, self._committer.store
        at_once = 2 if current.batch_size == MOST_TIMERS and store.has_free_connection else 1
        if any(await all_of(commit(partial(self._purge, current)) for _ in range(at_once))):
            self._round = current
            if self._node_has_worked() and now - current.now < HURRY_AFTER_MS:
                current.batch_size = FEWEST_TIMERS
                return self._clock.now() + REST_MS
            current.batch_size = min(2 * current.batch_size, MOST_TIMERS)
            return AT_ONCE
        # While there are timers to purge, it runs at every sweep, so that each round is short.
        self._purged_at = 0 if current.found_timers else current.now
        return None

    def _node_has_worked(self) -> bool:
        """Since this was last asked."""
        before, metrics = self._commands_and_fires, self._metrics
        self._commands_and_fires = metrics.commands.total() + metrics.fires.total()
        return self._commands_and_fires > before

    async def _purge(self, current: _Round, tx: TimerTransaction) -> bool:
        session, now, before = tx.session, current.now, current.before
        if await session.purge.timers(before, current.batch_size, current.cursor):
            current.found_timers = True
            return True
        for purge in (session.runs.purge, session.tags.purge):
            if await purge(before, BATCH_ROWS):
                return True
        if await session.counts.fold():
            return True
        if newer := await session.timers.overdue_and_newer(now):
            log.warning("due timers left for a newer release", id=newer[0])
        if await session.limiters.purge(now, BATCH_ROWS):
            return True
        await session.lines.tidy(now - PURGE_EVERY_MS)
        await session.marks.purge_recent(before)
        await session.nodes.purge(min(before, now - NODE_GONE_FOR_MS))
        return await self._fail_stranded(tx, now)

    async def _fail_stranded(self, tx: TimerTransaction, now: int) -> bool:
        session = tx.session
        recent = {node.name for node in await session.nodes.read(now - NODE_GONE_FOR_MS)}
        for route in await session.lines.waiting(now, now):
            if route.node and route.node not in recent:
                heads = (await session.lines.heads({route: STRANDED_RUNS}))[route]
                stranded = await lease_to_fail(
                    session, [head.id for head in heads], route.node, now
                )
                failure = Failure(f"the node {route.node} is gone", final=True)
                await self._results.record(tx, [Result(r, now, "", failure) for r in stranded])
                return bool(stranded)
        return False
