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
        for refusal in await self._publisher.publish(messages):
            log.error("nsqd refused an event", topic=refusal.topic, cause=refusal.reason)
        return bool(messages)
