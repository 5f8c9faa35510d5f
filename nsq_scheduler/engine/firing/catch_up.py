"""Holds a timer back until the commands sent before its due time have been applied."""

import time
from collections.abc import Callable, Sequence

from ...settings import Settings
from ...store.session import Session
from ...store.store import Store
from ..consumer import Consumer

#: A node that is behind says so many times a second. After this long (ms) it is taken for dead.
BEHIND_HEARD_FOR = 2500
#: Seconds that other nodes get, after the database stalled, to say that they are behind.
AFTER_STALL = 0.15


class CatchUp:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        consumers: Sequence[Consumer],
        in_hand: Callable[[], int | None],
    ) -> None:
        self._settings = settings
        self._store = store
        self._consumers = consumers
        self._in_hand = in_hand

    def applied_here(self, now: int) -> int | None:
        """This node has applied all commands that it knows of from before this time.

        None during an outage, when it cannot know what is waiting.
        """
        if any(consumer.resumed_at is None for consumer in self._consumers):
            return None
        return self.worth_waiting_for(now)

    def worth_waiting_for(self, now: int) -> int:
        """Like `applied_here`, but for other nodes, which do not wait out this one's outage."""
        times = [consumer.caught_up_to(now) for consumer in self._consumers]
        return min(now, self._in_hand() or now, *times)

    def local_horizon(self, now: int) -> int:
        """The latest due time that may fire, as far as this node can tell."""
        applied = self.applied_here(now)
        return 0 if applied is None else self._within_limit(applied, now)

    async def horizon(self, session: Session, now: int) -> int:
        """The latest due time that may fire."""
        others = await self._applied_elsewhere(session, now)
        return min(self.local_horizon(now), self._within_limit(others, now))

    async def applied_everywhere(self, session: Session, now: int) -> int:
        """Like `horizon`, but however long the wait has been."""
        others = await self._applied_elsewhere(session, now)
        return min(self.applied_here(now) or 0, others)

    async def _applied_elsewhere(self, session: Session, now: int) -> int:
        least = await session.nodes.least_caught_up(self._settings.node, now - BEHIND_HEARD_FOR)
        if time.monotonic() - self._store.stalled_at < AFTER_STALL:
            return 0
        return now if least is None else least

    def _within_limit(self, applied: int, now: int) -> int:
        waited_enough = now - self._settings.catch_up_limit
        resumed_at = max((consumer.resumed_at or 0 for consumer in self._consumers), default=0)
        return max(applied, waited_enough) if resumed_at <= waited_enough else applied
