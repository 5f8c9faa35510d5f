"""Publishes the events and announcements in the outbox."""

import structlog

from ...bus.publisher import Publisher
from ...store.session import Session
from ...store.store import Store
from ..loop import AT_ONCE, Alarm, Loop

log = structlog.get_logger()


class Relay(Loop):
    def __init__(self, alarm: Alarm, store: Store, publisher: Publisher) -> None:
        super().__init__(alarm)
        self._store = store
        self._publisher = publisher

    async def step(self, wanted_at: int) -> int | None:
        if not self._publisher.ready:
            return None  # The next sweep tries again.
        return AT_ONCE if await self._store.transact(self._relay) else None

    async def flush(self) -> None:
        while await self.step(AT_ONCE):
            pass

    async def _relay(self, session: Session) -> bool:
        messages = await session.outbox.take()
        refusals = await self._publisher.publish(messages)
        later = [(r.topic, messages[r.topic][r.index]) for r in refusals if r.temporary]
        await session.outbox.add(later)
        for refusal in refusals:
            if not refusal.temporary:
                log.error("nsqd refused an event", topic=refusal.topic, cause=refusal.reason)
        return bool(messages) and not later
