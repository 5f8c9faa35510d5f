"""Stores in each timer of a tag what a command for that tag did to it.

A timer that cannot be changed just now is noted as a straggler, and the walk goes on without it.
"""

import structlog

from ...errors import Invalid
from ...store.session import Session
from ...store.store import Store
from ...store.tags import Pair, Walk
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..loop import AT_ONCE, Loop

log = structlog.get_logger()

#: Small, so that a timer which falls due meanwhile does not wait long for the connection.
BATCH_TIMERS = 250


class TagWalker(Loop):
    def __init__(self, store: Store, committer: Committer) -> None:
        super().__init__(committer.wakeups.tag_ordered)
        self._store = store
        self._committer = committer
        #: The stragglers up to this id have been tried in the present round.
        self._tried_to = b""

    async def step(self, wanted_at: int) -> int | None:
        walks, pairs, stragglers = await self._store.transact(self._find)
        if walks:
            await self._update([key for _, key in pairs], are_stragglers=False)
            last = pairs[-1] if len(pairs) == BATCH_TIMERS else None
            await self._store.transact(lambda session: session.tags.advance(walks, last))
        if not await self._update(stragglers, are_stragglers=True):
            self._tried_to = stragglers[-1] if stragglers else b""
        return AT_ONCE if walks or stragglers else None

    async def _find(self, session: Session) -> tuple[list[Walk], list[Pair], list[bytes]]:
        walks, pairs = await session.tags.next_to_walk(BATCH_TIMERS)
        return walks, pairs, await session.tags.stragglers(self._tried_to, BATCH_TIMERS)

    async def _update(self, keys: list[bytes], are_stragglers: bool) -> int:
        """Returns how many of the timers it stored. The others are stragglers afterwards."""
        stored = 0

        async def update(tx: TimerTransaction, some: list[bytes]) -> int:
            if are_stragglers:  # Before the orders are read, or a newer one could go unnoticed.
                await tx.session.tags.remove_stragglers(some)
            rows = await tx.session.timers.lock([key.decode() for key in some], skip_held=True)
            await tx.save(rows.values())
            await tx.session.tags.add_stragglers([key for key in some if key.decode() not in rows])
            return len(rows)

        async def attempt(some: list[bytes]) -> None:
            nonlocal stored
            stored += await self._committer.commit(lambda tx: update(tx, some))

        async def pass_over(key: bytes, fault: Invalid) -> None:
            log.error("timer cannot obey its tag", id=key.decode(), cause=str(fault))
            faulty.append(key)

        faulty: list[bytes] = []
        await contain(keys, attempt, pass_over, faulty.append)
        if faulty:
            await self._store.transact(lambda session: session.tags.add_stragglers(faulty))
        return stored
