"""Stores in each timer of a tag what a command for that tag did to it.

A timer that cannot be changed just now is noted as skipped, and tried again later. So is an
erased one that still has rows to delete.
"""

import structlog

from ...errors import Invalid
from ...store.session import Session
from ...store.store import Store
from ...store.tags import Pair, Walk
from ...store.timers.rows import DUE
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..erasing import delete_erased
from ..loop import AT_ONCE, Loop

log = structlog.get_logger()

#: Small, because the event loop does nothing else while it works on a batch.
BATCH_TIMERS = 250


class TagWalker(Loop):
    def __init__(self, clock: Clock, store: Store, committer: Committer) -> None:
        super().__init__(committer.wakeups.tag_commanded)
        self._clock = clock
        self._store = store
        self._committer = committer
        #: The skipped timers up to this id have been tried in the present round.
        self._tried_to = b""
        #: While a walk is finding overdue timers: the earliest due time in its last batch.
        self.overdue_since: int | None = None

    async def step(self, wanted_at: int) -> int | None:
        walks, pairs, skipped = await self._store.transact(self._find)
        if not walks:
            self.overdue_since = None
        else:
            await self._update([key for _, key in pairs], were_skipped=False)
            now = self._clock.now()
            last = pairs[-1] if len(pairs) == BATCH_TIMERS else None
            await self._store.transact(lambda session: session.tags.advance(walks, last, now))
        if not await self._update(skipped, were_skipped=True):
            self._tried_to = skipped[-1] if skipped else b""
        return AT_ONCE if walks or skipped else None

    async def _find(self, session: Session) -> tuple[list[Walk], list[Pair], list[bytes]]:
        walks, pairs = await session.tags.next_to_walk(BATCH_TIMERS)
        return walks, pairs, await session.tags.skipped(self._tried_to, BATCH_TIMERS)

    async def _update(self, keys: list[bytes], were_skipped: bool) -> int:
        """Returns how many of the timers it stored. The others are noted as skipped."""
        stored = 0

        async def update(tx: TimerTransaction, some: list[bytes]) -> int:
            if (
                were_skipped
            ):  # Before the tags' commands are read, or a newer one could go unnoticed.
                await tx.session.tags.remove_skipped(some)
            rows = await tx.session.timers.lock([key.decode() for key in some], skip_held=True)
            await delete_erased(tx, rows.values(), self._clock.now())
            await tx.save(rows.values())
            if not were_skipped:
                due = min([row.at for row in rows.values() if row.lane == DUE], default=None)
                self.overdue_since = due if due and due < self._clock.now() else None
            await tx.session.tags.add_skipped([key for key in some if key.decode() not in rows])
            return len(rows)

        async def attempt(some: list[bytes]) -> None:
            nonlocal stored
            stored += await self._committer.commit(lambda tx: update(tx, some))

        async def skip(key: bytes, fault: Invalid) -> None:
            log.error("timer cannot obey its tag", id=key.decode(), cause=str(fault))
            faulty.append(key)

        faulty: list[bytes] = []
        await contain(keys, attempt, skip, faulty.append)
        if faulty:
            await self._store.transact(lambda session: session.tags.add_skipped(faulty))
        return stored
