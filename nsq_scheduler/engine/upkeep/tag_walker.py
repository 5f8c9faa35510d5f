"""Stores in each timer of a tag what a command for that tag did to it.

A timer that cannot be changed just now is noted as skipped, and tried again later. So is an
erased one that still has rows to delete.
"""

import structlog

from ...errors import Invalid
from ...store.session import Session
from ...store.tags import Pair, Walk
from ...store.timers.rows import DUE
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..erasing import delete_erased
from ..loop import AT_ONCE, Loop, all_of

log = structlog.get_logger()

#: The event loop does nothing else while it works on these. Fewer would cost MySQL more each.
BATCH_TIMERS = 400
#: How many batches one walk stores before the next walk goes on.
STEP_BATCHES = 24
#: Batches at once, so that the database works on one while the node works on another.
WRITERS = 2


class TagWalker(Loop):
    def __init__(self, clock: Clock, committer: Committer) -> None:
        super().__init__(committer.wakeups.tag_commanded)
        self._clock = clock
        self._store = committer.store
        self._committer = committer
        #: The skipped timers up to this id have been tried in the present round.
        self._tried_to = b""
        #: While a walk is finding overdue timers: the earliest due time in its last batch.
        self.overdue_since: int | None = None

    async def step(self, wanted_at: int) -> int | None:
        walks, pairs, skipped = await self._store.transact(self._find)
        stored = await self._update(list({key: None for _, key in pairs}), were_skipped=False)
        now = self._clock.now()
        self.overdue_since = min([at for at in stored.values() if 0 < at < now], default=None)
        if walks:
            last = pairs[-1] if len(pairs) == STEP_BATCHES * BATCH_TIMERS else None
            await self._store.transact(lambda session: session.tags.advance(walks, last, now))
        if not await self._update(skipped, were_skipped=True):
            self._tried_to = skipped[-1] if skipped else b""
        return AT_ONCE if walks or skipped else None

    async def _find(self, session: Session) -> tuple[list[Walk], list[Pair], list[bytes]]:
        walks, pairs = await session.tags.next_to_walk(STEP_BATCHES * BATCH_TIMERS)
        return walks, pairs, await session.tags.skipped(self._tried_to, BATCH_TIMERS)

    async def _update(self, keys: list[bytes], were_skipped: bool) -> dict[bytes, int]:
        """Returns the timers that it stored, each with its due time or 0. It skips the others."""
        stored: dict[bytes, int] = {}
        faulty: list[bytes] = []
        starts = iter(range(0, len(keys), BATCH_TIMERS))

        async def write() -> None:
            for start in starts:
                await contain(keys[start : start + BATCH_TIMERS], attempt, skip, faulty.append)

        async def attempt(some: list[bytes]) -> None:
            stored.update(
                await self._committer.commit(lambda tx: self._save(tx, some, were_skipped))
            )

        async def skip(key: bytes, fault: Invalid) -> None:
            log.error("timer cannot obey its tag", id=key.decode(), cause=str(fault))
            faulty.append(key)

        await all_of(write() for _ in range(WRITERS))
        if faulty:
            await self._store.transact(lambda session: session.tags.add_skipped(faulty))
        return stored

    async def _save(
        self, tx: TimerTransaction, keys: list[bytes], were_skipped: bool
    ) -> dict[bytes, int]:
        if were_skipped:  # Before the tags' commands are read, or a newer one could go unnoticed.
            await tx.session.tags.remove_skipped(keys)
        timers = tx.session.timers
        stored, held = await timers.try_lock(keys)
        plain, rest = await timers.as_plain(stored, take_cancels=True)
        cancelled = [row for row in plain if row.plain.cancel]
        await tx.save_plain({}, cancelled)
        for row in cancelled if tx.has_all_events else ():
            assert row.plain.cancel
            tx.announce_id(row.id, "", "timer:cancelled", row.plain.cancel[0].received)

        done = {row.stored[1]: 0 for row in plain}
        others = [key for key in keys if key not in done]
        rows = await timers.rows_by_id(others, rest, held)
        await delete_erased(tx, rows.values(), self._clock.now())
        await tx.save(rows.values())
        done |= {row.key: row.at if row.lane == DUE else 0 for row in rows.values()}
        await tx.session.tags.add_skipped([key for key in others if key not in done])
        return done
