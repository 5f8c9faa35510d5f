"""Takes commands from the scheduler's NSQ topic. A message is finished only after its commit."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from ..bus.subscriber import Message, Subscriber
from ..engine.consumer import Consumer, Host
from ..engine.loop import TimeSlice
from ..errors import Unavailable
from ..model.request import Request
from ..model.stamp import NS_PER_MS
from .backlog import Backlog

#: Messages that are applied and finished together.
SLICE = 200
#: Seconds. nsqd sends a heartbeat each second, so a longer silence may be hiding commands.
SILENCE = 1.5
#: Seconds without an answered command after which further ones are left to the other nodes.
STUCK = 0.5


class _Read:
    """Messages that arrived together."""

    def __init__(self, messages: list[Message]) -> None:
        self.messages = messages


class TopicConsumer(Consumer):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        settings = host.settings
        self.resumed_at = None
        self._backlog = Backlog()
        self._inbox: deque[_Read] = deque()
        self._unanswered = 0
        self._moved_at = 0.0
        self._stuck = False
        self._stopping = False
        self._txd, self._stirred = asyncio.Event(), asyncio.Event()
        self._applying: set[asyncio.Task[None]] = set()
        self._up: set[str] = set()
        self._subscriber = Subscriber(
            host.cluster,
            settings.scheduler_topic,
            settings.scheduler_channel,
            self._receive,
            self._on_change,
        )
        host.store.on_change.append(self._on_change)

    @property
    def problem(self) -> str | None:
        return self._subscriber.problem

    def connections(self) -> dict[str, bool]:
        return self._subscriber.connections()

    def start(self) -> None:
        self._subscriber.start()
        self._resuming = asyncio.create_task(self._resume_when_usable())
        self._parsing = asyncio.create_task(self._parse_inbox())

    async def stop(self) -> None:
        self._stopping = True
        self._resuming.cancel()
        self._subscriber.pause()
        self._stirred.set()
        await self._parsing
        if self._applying:
            await asyncio.wait(self._applying)
        # Only this node knows that commands were lost with a connection, and have yet to return.
        for gap in self._subscriber.gaps():
            await asyncio.sleep(gap.until - time.monotonic())
        await self._subscriber.close()
        self._backlog.disconnected()
        self.resumed_at = None

    def caught_up_to(self, now: int) -> int:
        silence = self._subscriber.silence()
        heard_at = now - round(silence * 1000) if silence > SILENCE else now
        return min(heard_at, self._backlog.caught_up_to(now, self._subscriber.gaps()))

    def _on_change(self) -> None:
        """The database or an nsqd has come or gone."""
        up = {address for address, is_up in self.connections().items() if is_up}
        if self._up - up:
            self._backlog.lost(self.host.clock.now(), self._subscriber.gaps())
        if self.host.store.problem or not up:
            # Holding no commands, we keep none from a node that can still store them.
            self._subscriber.pause()
            self._backlog.disconnected()
            self.resumed_at = None
        elif self.resumed_at is None or up - self._up:
            self._backlog.suspect()
            self.resumed_at = self.resumed_at or self.host.clock.now()
            self._txd.set()
        self._up = up
        self.host.presence.alarm.set()

    async def _resume_when_usable(self) -> None:
        while True:
            await self._txd.wait()
            self._txd.clear()
            with suppress(Unavailable):
                # The other nodes must know that we may be behind before we take any message.
                await self.host.presence.report()
                if self.resumed_at is not None and not self._txd.is_set():
                    self._subscriber.resume()
                    self._backlog.connected(self.host.clock.now())
                    self.host.presence.alarm.set()

    def _receive(self, messages: list[Message]) -> None:
        now = self.host.clock.now()
        for start in range(0, len(messages), SLICE):
            read = _Read(messages[start : start + SLICE])
            oldest = min([message.timestamp for message in read.messages]) // NS_PER_MS
            self._backlog.hold(read, oldest, now)
            self._inbox.append(read)
        if not self._unanswered:
            self._moved_at = time.monotonic()
        elif time.monotonic() - self._moved_at > STUCK:
            # If the database is silent for us alone, no one knows to wait for what we hold.
            self._stuck = True
            self._subscriber.pause()
        self._stirred.set()

    async def _parse_inbox(self) -> None:
        """Parse the next batch while the database writes the last."""
        intake = self.host.intake
        # What is handed back goes to the end of nsqd's queue, where others would not wait for it.
        while self._inbox or not self._stopping:
            if not self._inbox or self._unanswered > (intake.workers + 1) * intake.batch_size:
                self._stirred.clear()
                await self._stirred.wait()
                continue
            read = self._inbox.popleft()
            try:
                requests = await self._parse(read)
            except Unavailable:
                self._release(read, finished=False)
                continue
            self._unanswered += len(requests)
            task = asyncio.create_task(self._apply_and_finish(read, requests))
            self._applying.add(task)
            task.add_done_callback(self._applying.discard)
            await asyncio.sleep(0)

    async def _parse(self, read: _Read) -> list[Request]:
        parse, most = self.host.intake.parse, 5 * self.host.intake.batch_size
        requests: list[Request] = []
        time_slice = TimeSlice()
        for message in read.messages:
            for request in parse(message.body, message.timestamp, message.id):
                requests.append(request)
                if time_slice.is_over():
                    await time_slice.pass_on()
                    if len(requests) >= most:  # A huge array goes in piece by piece.
                        await self.host.intake.apply(requests)
                        requests = []
        return requests

    async def _apply_and_finish(self, read: _Read, requests: list[Request]) -> None:
        finished = False
        try:
            with suppress(Unavailable):
                await self.host.intake.apply(requests)
                finished = True
        finally:
            self._release(read, finished)
            self._unanswered -= len(requests)
            self._stirred.set()

    def _release(self, read: _Read, finished: bool) -> None:
        self._backlog.release(read)
        self._moved_at = time.monotonic()
        if self._stuck and self.resumed_at is not None and not self._stopping:
            self._subscriber.resume()
        self._stuck = False
        (self._subscriber.finish if finished else self._subscriber.requeue)(read.messages)
