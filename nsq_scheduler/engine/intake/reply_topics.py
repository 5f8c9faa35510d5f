"""Clears away the ephemeral topics that replies have made after their readers had left.

nsqd deletes such a topic only as its last channel goes, and a late reply makes one with none. So
we open a channel and close it again, which does nothing to a topic that still has a reader.
"""

import asyncio
import time
from collections.abc import Iterable
from itertools import islice

from ...bus.publisher import Publisher
from ..loop import AT_ONCE, Alarm, Loop

CHANNEL = "tidy#ephemeral"
#: A reader that subscribes after it has sent its command has this long to collect the reply.
IDLE_SECONDS = 30
MAX_TOPICS = 100_000
#: No other node knows of ours, so this many are cleared at once when this one stops.
MAX_AT_STOP = 100


class ReplyTopics(Loop):
    def __init__(self, alarm: Alarm, publisher: Publisher) -> None:
        super().__init__(alarm)
        self._publisher = publisher
        #: The least recently used first, on the monotonic clock.
        self._used_at: dict[str, float] = {}

    def note(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self._used_at.pop(topic, None)
            if topic.endswith("#ephemeral") and len(self._used_at) < MAX_TOPICS:
                self._used_at[topic] = time.monotonic()

    async def step(self, wanted_at: int) -> int | None:
        topic = next(iter(self._used_at), None)
        if not topic or time.monotonic() - self._used_at[topic] < IDLE_SECONDS:
            return None
        del self._used_at[topic]
        await self._publisher.visit(topic, CHANNEL)
        return AT_ONCE

    async def stop(self) -> None:
        await super().stop()
        latest = islice(reversed(self._used_at), MAX_AT_STOP)
        await asyncio.gather(*(self._publisher.visit(topic, CHANNEL) for topic in latest))
