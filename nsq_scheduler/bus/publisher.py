"""Publishes batches, waits for nsqd's OK, and fails over."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from ..errors import Unavailable
from .cluster import Cluster
from .config import Address, BusConfig
from .connection import Connection
from .limits import Chunk, Limits, Refusal
from .links import Link, Links

__all__ = ["Publisher", "Refusal"]

#: A publish ends within four seconds, and one connection gets half of that: a node that waits for
#: an OK holds its database connection, and so cannot tell the others that it is cut off.
TIMEOUT = 3.9
QUESTION_TIMEOUT = 0.5
FAILURES_PER_NSQD = 2


class _Outlet(Link):
    purpose = "publish"

    def __init__(self, address: Address, config: BusConfig) -> None:
        super().__init__(address, config)
        self.limits = Limits(config)
        self.failed_at = 0.0

    @property
    def usable(self) -> bool:
        return self.connection is not None and not self.connection.lost.done()

    async def dial(self) -> Connection:
        if self.problem:  # it may have been restarted with other limits
            self.limits = Limits(self.config)
        return await super().dial()

    async def learn(self, topic: str, cause: str) -> bool:
        """Find out whether nsqd hung up on an MPUB because of a limit that we did not know."""
        if not cause.startswith("E_"):
            # It closes with our bytes unread, and the reset can overtake its error: ask again.
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(QUESTION_TIMEOUT):
                    with closing(await super().dial()) as spare:
                        await spare.request([self.limits.question(topic)], QUESTION_TIMEOUT)
                        cause = spare.lost.result() if spare.lost.done() else cause
        learnt = self.limits.learn(topic, cause)
        text = "nsqd refused a publish" if learnt else "publish interrupted"
        self.config.log.warning(text, nsqd=self.name, topic=topic, cause=cause)
        return learnt


class Publisher:
    """Connected to every nsqd; uses one until it fails. `on_change`: a link came or went."""

    def __init__(self, cluster: Cluster, on_change: Callable[[], None] = lambda: None) -> None:
        self._config = cluster.config
        self._on_change = on_change
        self._outlets = Links(cluster, lambda at: _Outlet(at, cluster.config), self._changed)
        self._change = asyncio.Event()
        self._reported: dict[str, bool] = {}

    def start(self) -> None:
        self._outlets.start()

    def close(self) -> None:
        self._outlets.close()
        self._wake()

    @property
    def ready(self) -> bool:
        return self.problem is None

    @property
    def problem(self) -> str | None:
        return self._outlets.problem

    @property
    def max_msg_size(self) -> int:
        """The largest message that every nsqd takes, as far as is known."""
        known = [outlet.limits for outlet in self._outlets] or [Limits(self._config)]
        return min(limits.max_msg_size for limits in known)

    def connections(self) -> dict[str, bool]:
        return self._outlets.states()

    async def wait_ready(self) -> None:
        while not self.ready:
            await self._change.wait()

    async def publish(self, messages: Mapping[str, list[bytes]]) -> list[Refusal]:
        """Return once nsqd has confirmed every message, except those that it can never take.

        After Unavailable any of them may have been published. After a failover, those that
        were unconfirmed may have been published twice.
        """
        deadline = time.monotonic() + TIMEOUT
        chunks = [
            Chunk(topic, range(len(bodies)), bodies) for topic, bodies in messages.items() if bodies
        ]
        refusals: list[Refusal] = []
        failures: Counter[_Outlet] = Counter()
        cause = "no answer in time"
        while chunks:
            left = deadline - time.monotonic()
            hopeful = [
                outlet
                for outlet in self._outlets
                if outlet.problem is None and failures[outlet] < FAILURES_PER_NSQD
            ]
            if not hopeful or left <= 0:
                raise Unavailable(self.problem or f"nsqd did not confirm a publish: {cause}")
            outlet = min(hopeful, key=lambda outlet: (not outlet.usable, outlet.failed_at))
            if not (outlet.usable and (connection := outlet.connection)):
                with suppress(TimeoutError):  # it hung up on someone, and is being redialled
                    async with asyncio.timeout(left):
                        await self._change.wait()
                continue

            chunks = outlet.limits.pack(chunks, refusals)
            if not chunks:
                break
            patience = min(left, TIMEOUT / 2)
            request = await connection.request([chunk.encode() for chunk in chunks], patience)
            chunks = chunks[request.confirmed :]
            if chunks:
                cause = connection.lost.result()
                if request.was_first and not (
                    connection.hung_up
                    and deadline - time.monotonic() > QUESTION_TIMEOUT
                    and await outlet.learn(chunks[0].topic, cause)
                ):
                    failures[outlet] += 1
                    outlet.failed_at = time.monotonic()
        return refusals

    def _changed(self) -> None:
        self._wake()
        if (states := self.connections()) != self._reported:  # a quick redial is no news
            self._reported = states
            self._on_change()

    def _wake(self) -> None:
        self._change.set()
        self._change.clear()
