"""Commands over the bus, and the replies that come back on a topic of the client's own."""

import asyncio
import itertools
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from ..bus.cluster import Cluster
from ..bus.config import BusConfig
from ..bus.publisher import Publisher
from ..bus.subscriber import Message, Subscriber
from ..errors import Invalid, Unavailable
from .commands import Command
from .encoding import array, encode, groups
from .replies import Reply, sent

#: Under nsqd's default --mem-queue-size, past which an ephemeral topic drops replies.
MAX_AWAITED = 5000
#: How long to wait for the other nsqd, and for a reading of the clock, once one nsqd answers.
OTHER_NSQD_WAIT_SECONDS = 0.5
#: A reading of nsqd's clock that is twice this old is not used.
READ_CLOCK_EVERY_SECONDS = 30
#: How far `sent_at` is set ahead: more than clocks drift, less than a failover takes.
SENT_AT_MARGIN_MS = 500

#: The application's logging decides what becomes of the bus's reports.
log = structlog.wrap_logger(
    logging.getLogger("nsq_scheduler.client"),
    processors=[structlog.processors.KeyValueRenderer(key_order=["event"])],
    wrapper_class=structlog.BoundLogger,
)


class _Tagged(msgspec.Struct):
    ref: str


class OverNsq:
    def __init__(
        self, config: BusConfig, topic: str, wait: bool, reply_topic: str | None, timeout: float
    ) -> None:
        self._topic, self._wait, self._timeout = topic, wait, timeout
        name = uuid.uuid4().hex[:20]
        self._refs = (f"{name}-{number}" for number in itertools.count())
        self._awaited: dict[str, asyncio.Future[Message]] = {}
        self._reply_topic = reply_topic or f"{topic[:24]}.reply.{name}#ephemeral"
        self._cluster = Cluster(config)
        self._publisher = Publisher(self._cluster)
        channel = "client" if reply_topic else "client#ephemeral"
        self._subscriber = Subscriber(self._cluster, self._reply_topic, channel, self._receive)
        self._can_fail_over = len(config.nsqd) > 1 or bool(config.lookupd)
        #: nsqd's clock is at most the monotonic one plus this, as of that monotonic time (ns).
        self._reading: tuple[int, int] | None = None
        self._opening: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None

    async def send(self, commands: list[Command]) -> list[Reply]:
        self._opening = self._opening or asyncio.create_task(self._open())
        await asyncio.shield(self._opening)
        replies = []
        for start in range(0, len(commands), MAX_AWAITED):
            await self._until(lambda: not self._problem(), self._timeout)
            if problem := self._problem():
                raise Unavailable(problem)
            some = [self._sent_at() | each for each in commands[start : start + MAX_AWAITED]]
            replies += await (self._ask(some) if self._wait else self._tell(some))
        return replies

    async def close(self) -> None:
        for task in filter(None, (self._opening, self._following)):
            task.cancel()
        if self._subscriber.connections():
            await self._subscriber.close()
        self._publisher.close()
        self._cluster.close()

    async def _open(self) -> None:
        self._cluster.start()
        self._publisher.start()
        if self._wait or self._can_fail_over:
            self._subscriber.start()
            self._subscriber.resume()
        if self._can_fail_over:
            self._following = asyncio.create_task(self._follow_clock())
            # The scheduler may reply through any of them.
            await self._until(
                lambda: bool(self._reading) and all(self._subscriber.connections().values()),
                OTHER_NSQD_WAIT_SECONDS,
            )

    def _problem(self) -> str | None:
        return self._publisher.problem or (self._subscriber.problem if self._wait else None)

    async def _tell(self, commands: list[Command]) -> list[Reply]:
        arrays = map(array, groups(map(encode, commands), self._publisher.max_msg_size))
        for refusal in await self._publisher.publish({self._topic: list(arrays)}):
            raise Unavailable(refusal.reason) if refusal.temporary else Invalid("", refusal.reason)
        return sent(commands)

    async def _ask(self, commands: list[Command]) -> list[Reply]:
        answers = {next(self._refs): asyncio.Future[Message]() for _ in commands}
        self._awaited |= answers
        try:
            pairs = zip(commands, answers, strict=True)
            await self._tell([c | {"reply_to": self._reply_topic, "ref": ref} for c, ref in pairs])
            _, missing = await asyncio.wait(answers.values(), timeout=self._timeout)
        finally:
            for ref in answers:
                del self._awaited[ref]
        if missing:
            raise Unavailable(
                f"no reply within {self._timeout:g} s; nsqd has the command, "
                f"and a scheduler that reads {self._topic!r} will still apply it"
            )
        return [msgspec.json.decode(each.result().body, type=Reply) for each in answers.values()]

    def _receive(self, messages: list[Message]) -> None:
        self._subscriber.finish(messages)
        for message in messages:
            # Not ours, no longer awaited, or a repeat.
            with suppress(msgspec.DecodeError, KeyError, asyncio.InvalidStateError):
                ref = msgspec.json.decode(message.body, type=_Tagged).ref
                self._awaited[ref].set_result(message)

    def _sent_at(self) -> Command:
        """Keeps a command that a stalled nsqd takes late from beating those sent after it.

        The time is nsqd's, and never behind it. This host's clock could be slow, and would then
        put a cancel before another service's start.
        """
        now = time.monotonic_ns()
        if not self._reading or now - self._reading[1] > 2 * READ_CLOCK_EVERY_SECONDS * 10**9:
            return {}
        return {"sent_at": (now + self._reading[0]) // 10**6 + SENT_AT_MARGIN_MS}

    async def _follow_clock(self) -> None:
        """Read nsqd's clock from the timestamp of a message to ourselves."""
        ref = ""
        while True:
            await self._until(lambda: not (self._publisher.problem or self._subscriber.problem), 5)
            self._awaited.pop(ref, None)
            ref, asked = next(self._refs), time.monotonic_ns()
            echo = self._awaited[ref] = asyncio.Future[Message]()
            with suppress(Unavailable, TimeoutError):
                await self._publisher.publish({self._reply_topic: [encode({"ref": ref})]})
                self._reading = (await asyncio.wait_for(echo, 1)).timestamp - asked, asked
            await asyncio.sleep(READ_CLOCK_EVERY_SECONDS)

    @staticmethod
    async def _until(condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
