"""Stores in each timer of a tag what a command for that tag did to it."""

from itertools import takewhile

from ..committer import Committer, TimerTransaction
from ..loop import AT_ONCE, Loop

#: Small, so that a timer which falls due meanwhile does not wait long for the connection.
BATCH_TIMERS = 250


class TagWalker(Loop):
    def __init__(self, committer: Committer) -> None:
        super().__init__(committer.wakeups.tag_ordered)
        self._committer = committer

    async def step(self, wanted_at: int) -> int | None:
        return AT_ONCE if await self._committer.commit(self._walk) else None

    async def _walk(self, tx: TimerTransaction) -> bool:
        walks, pairs = await tx.session.tags.next_to_walk(BATCH_TIMERS)
        rows = await tx.session.timers.lock([key.decode() for _, key in pairs], skip_held=True)
        await tx.save(rows.values())
        covered = list(takewhile(lambda pair: pair[1].decode() in rows, pairs))
        if pairs and not covered:
            return False  # Another transaction holds it, or it needs a newer release. Sweep again.
        more = len(covered) < len(pairs) or len(pairs) == BATCH_TIMERS
        await tx.session.tags.advance(walks, covered[-1] if more else None)
        return bool(walks)
