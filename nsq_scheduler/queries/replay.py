"""Finds the messages that were published within a span of time, so that they can be sent again."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import NamedTuple

from ..model.action import Message
from ..model.catalog import Catalog
from ..model.timers.replay import action_since, published_fires
from ..model.timers.timer import Timer
from ..store.session import Session
from ..store.store import Store
from ..store.timers.replay import BEFORE_ALL
from .timers import read_timers

#: The most timers that one transaction looks through, and the most that it reads.
WINDOW_TIMERS = 5000
STEP_TIMERS = 250
#: About the most that one batch of messages holds.
BATCH_MESSAGES = 500
BATCH_BYTES = 1024 * 1024

#: A topic and a body, or None for a fire whose message is no longer known.
Lost = tuple[str, bytes] | None


class Wanted(NamedTuple):
    """The span is of the times at which timers fired, inclusive. An empty text matches all."""

    since: int
    until: int
    topic: str
    tag: str
    prefix: str


class Replay:
    def __init__(self, store: Store, catalog: Catalog, wanted: Wanted, now: int) -> None:
        self._store = store
        self._catalog = catalog
        self._wanted = wanted
        self._now = now

    async def batches(self) -> AsyncIterator[list[Lost]]:
        """Each takes a few milliseconds to find, and so may be empty. There is at least one."""
        serial: int | None = BEFORE_ALL
        while serial is not None:
            ids, serial = await self._store.transact(partial(self._find, serial))
            yield []
            while ids:
                rows = await self._store.transact(partial(read_timers, ids[:STEP_TIMERS]))
                ids[:STEP_TIMERS] = [name for name in ids[:STEP_TIMERS] if name not in rows]
                batch: list[Lost] = []
                size = 0
                for timer in rows.values():
                    for message in await self._messages_of(timer):
                        batch.append(message)
                        size += len(message[1]) if message else 0
                        if len(batch) == BATCH_MESSAGES or size > BATCH_BYTES:
                            yield batch
                            batch, size = [], 0
                yield batch

    async def _find(self, serial: int, session: Session) -> tuple[list[str], int | None]:
        since, until, _, _, prefix = self._wanted
        return await session.may_have_fired.after(serial, since, until, prefix, WINDOW_TIMERS)

    async def _messages_of(self, timer: Timer) -> Iterator[Lost]:
        since, until, topic, tag, _ = self._wanted
        fires, commands = timer.history.fires, list(enumerate(timer.history.commands))
        if (
            not (timer.definition and fires)
            or fires[-1].at < since
            or (tag and tag not in timer.tags)
        ):
            return iter(())
        if timer.history.commands_filed or (timer.history.fires_filed and fires[0].at >= since):
            commands, numbered = await self._store.transact(
                lambda session: session.history.read(timer, self._now)
            )
            fires = [entry for _, entry in numbered]
        stored, known_since = self._catalog.read_stored(timer.action), action_since(timer, commands)
        action = stored if isinstance(stored, Message) else None
        # The topic of a message that is no longer known may have been any.
        return (
            (action.topic, action.body(fire)) if action and fire.fired_at >= known_since else None
            for fire in published_fires(timer, fires)
            if since <= fire.fired_at <= until
            and (not topic or fire.fired_at < known_since or (action and action.topic == topic))
        )
