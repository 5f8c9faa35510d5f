"""Publishes batches, waits for nsqd's OK, and fails over."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from itertools import product

from nsq import protocol

from ..errors import Misconfigured, Unavailable
from .cluster import Cluster
from .config import Address, BusConfig
from .connection import Connection, Request
from .limits import Chunk, Limits, Refusal
from .links import Link, Links

__all__ = ["Publisher", "Refusal"]

#: nsqd waits up to 5 s for a hung nsqlookupd before it takes a new topic's first message, and to
#: send that again would double it. A dead nsqd is found sooner, by its missing heartbeats. The
#: caller may hold a database connection, which the server drops after 10 s.
TIMEOUT_SECONDS = 8.0
#: A publish that takes this long may be waiting for nsqlookupd.
SLOW_SECONDS = 0.5
PROBE_SECONDS = 0.5
#: The most topics that are opened at once, each on a connection of its own.
MAX_OPENED_TOPICS = 100
FAILURES_PER_NSQD = 2


class _PublishLink(Link):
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

    async def probe(self, command: bytes) -> str:
        """Try a command on a connection of its own. Returns nsqd's error, if it gives one."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                with closing(await super().dial()) as spare:
                    await spare.request([command], PROBE_SECONDS)
                    return spare.lost.result() if spare.hung_up else ""
        return ""

    async def ask(self, topic: str) -> str:
        """Have nsqd open a topic, and name the first limit in the way of publishing to it."""
        return await self.probe(self.limits.failing_mpub(topic))

    async def send(self, connection: Connection, chunks: list[Chunk], seconds: float) -> Request:
        def open_the_rest() -> None:
            # On one connection, each new topic would wait 5 s for a hung nsqlookupd. Creating
            # them on separate connections makes those waits overlap.
            for topic in list(dict.fromkeys(chunk.topic for chunk in chunks))[1:MAX_OPENED_TOPICS]:
                asking.append(asyncio.create_task(self.ask(topic)))

        asking: list[asyncio.Task[str]] = []
        if_slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, open_the_rest)
        try:
            return await connection.request([chunk.encode() for chunk in chunks], seconds)
        finally:
            if_slow.cancel()
            for task in asking:
                task.cancel()

    async def learn(self, topic: str, cause: str) -> bool:
        """Find out whether nsqd hung up on an MPUB because of a limit that we did not know."""
        error = cause
        if not cause.startswith("E_"):
            # nsqd closed with our bytes unread, and the reset overtook its error. Ask again.
            error = await self.ask(topic)
        learnt = self.limits.learn(topic, error)
        text, cause = (
            ("nsqd refused a publish", error) if learnt else ("publish interrupted", cause)
        )
        self.config.log.warning(text, nsqd=self.name, topic=topic, cause=cause)
        return learnt


class Publisher:
    """Connected to every nsqd; uses one until it fails."""

    def __init__(self, cluster: Cluster) -> None:
        self._config = cluster.config
        self._links = Links(cluster, lambda at: _PublishLink(at, cluster.config), self._wake)
        self._change = asyncio.Event()

    def start(self) -> None:
        self._links.start()

    def close(self) -> None:
        self._links.close()
        self._wake()

    @property
    def ready(self) -> bool:
        return self.problem is None

    @property
    def problem(self) -> str | None:
        return self._links.problem

    @property
    def max_msg_size(self) -> int:
        """The largest message that every nsqd takes, as far as is known."""
        known = [link.limits for link in self._links] or [Limits(self._config)]
        return min(limits.max_msg_size for limits in known)

    def connections(self) -> dict[str, bool]:
        return self._links.states()

    async def wait_ready(self) -> None:
        while not self.ready:
            await self._change.wait()

    async def publish(self, messages: Mapping[str, list[bytes]]) -> list[Refusal]:
        """Returns the messages that nsqd has not confirmed.

        Raises Unavailable only if it has confirmed none. An unconfirmed message may still have
        been published, and so twice after a failover.
        """
        deadline = time.monotonic() + TIMEOUT_SECONDS
        chunks = [
            Chunk(topic, range(len(bodies)), bodies) for topic, bodies in messages.items() if bodies
        ]
        refusals: list[Refusal] = []
        failures: Counter[_PublishLink] = Counter()
        cause, any_confirmed = "no answer in time", False
        while chunks:
            left = deadline - time.monotonic()
            candidates = [
                link
                for link in self._links
                if link.problem is None and failures[link] < FAILURES_PER_NSQD
            ]
            if not candidates or left <= 0:
                reason = self.problem or f"nsqd did not confirm a publish: {cause}"
                if not any_confirmed:
                    raise Unavailable(reason)
                return refusals + [x for chunk in chunks for x in chunk.refuse_for_now(reason)]
            writable = [
                each for each in candidates if not each.limits.cannot_write(chunks[0].topic)
            ]
            if not writable:
                chunk = chunks.pop(0)
                reason = candidates[0].limits.cannot_write(chunk.topic) or cause
                refusals += chunk.refuse_for_now(reason)
                continue
            link = min(writable, key=lambda link: (not link.usable, link.failed_at))
            if not (link.usable and (connection := link.connection)):
                with suppress(TimeoutError):  # it hung up on someone, and is being redialled
                    async with asyncio.timeout(left):
                        await self._change.wait()
                continue

            elsewhere = [chunk for chunk in chunks if link.limits.cannot_write(chunk.topic)]
            spared = {chunk.topic for chunk in elsewhere}
            chunks = link.limits.pack([c for c in chunks if c.topic not in spared], refusals)
            if chunks:
                request = await link.send(connection, chunks, left)
                any_confirmed |= request.confirmed > 0
                del chunks[: request.confirmed]
            if chunks and request.was_first:
                cause, topic = connection.lost.result(), chunks[0].topic
                if not (connection.hung_up and await link.learn(topic, cause)):
                    failures[link] += 1
                    link.failed_at = time.monotonic()
                    chunks.sort(key=lambda chunk: chunk.topic == topic)  # Try that topic last.
            chunks += elsewhere
        return refusals

    async def check(self, topics: Iterable[str]) -> None:
        """Raise Misconfigured if an nsqd does not authorise one of these. It sends no message."""
        for link, topic in product(list(self._links), topics):
            link.limits.learn(topic, await link.ask(topic))
            if fault := link.limits.topic_fault(topic):
                raise Misconfigured(f"{link.name}: {fault}")

    async def visit(self, topic: str, channel: str) -> None:
        """Subscribe on every nsqd, ask for no message, and leave."""
        command = protocol.subscribe(topic, channel)
        await asyncio.gather(*(link.probe(command) for link in self._links))

    def _wake(self) -> None:
        self._change.set()
        self._change.clear()
