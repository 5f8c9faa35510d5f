"""Takes commands from the scheduler's NSQ topic. A message is finished only after its commit."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..bugs import report_bug
from ..bus.subscriber import Message, Subscriber
from ..engine.consumer import Consumer, Host
from ..engine.loop import TimeSlice
from ..errors import Unavailable
from ..model.commands.request import Request
from ..model.ordering.stamp import IN_TIME_MS, NS_PER_MS

#: About as many commands as this are parsed at a time, while the database writes earlier ones.
SLICE_COMMANDS = 200
#: To guess how many commands an array holds before it is parsed.
USUAL_COMMAND_BYTES = 300


@dataclass
class _Slice:
    """Messages that arrived together, and are applied and finished together."""

    messages: list[Message]
    #: Timers due after this wait for them.
    sent_at: int
    is_with_intake: bool = False
    #: None while they are being worked on.
    is_applied: bool | None = None


def _sliced(messages: list[Message]) -> Iterator[list[Message]]:
    start = commands = 0
    for end, message in enumerate(messages, 1):
        body = message.body
        commands += 1 + len(body) // USUAL_COMMAND_BYTES if body[:1] == b"[" else 1
        if commands >= SLICE_COMMANDS or end == len(messages):
            yield messages[start:end]
            start, commands = end, 0


class TopicConsumer(Consumer):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        settings = host.settings
        #: Both in the order received: all that nsqd has no answer for, and those yet to be parsed.
        self._in_hand: deque[_Slice] = deque()
        self._inbox: deque[_Slice] = deque()
        self._unanswered = 0
        self._stopping = False
        self._stirred = asyncio.Event()
        self._applying: set[asyncio.Task[None]] = set()
        self._subscriber = Subscriber(
            host.cluster, settings.scheduler_topic, settings.scheduler_channel, self._receive
        )
        host.store.on_change.append(self._regulate)

    @property
    def problem(self) -> str | None:
        return self._subscriber.problem

    def connections(self) -> dict[str, bool]:
        return self._subscriber.connections()

    def start(self) -> None:
        self._subscriber.start()
        self._regulate()
        self._parsing = asyncio.create_task(self._parse_inbox())

    async def stop(self) -> None:
        self._stopping = True
        self._regulate()
        self._stirred.set()
        await self._parsing
        if self._applying:
            await asyncio.wait(self._applying)
        await self._subscriber.close()

    def caught_up_to(self, now: int) -> int:
        return min([now, *(each.sent_at for each in self._in_hand if not each.is_with_intake)])

    def _regulate(self) -> None:
        # Without the database, it keeps no command from a node that can still store it.
        is_unable = self._stopping or self.host.store.problem
        (self._subscriber.pause if is_unable else self._subscriber.resume)()

    def _receive(self, messages: list[Message]) -> None:
        now = self.host.clock.now()
        for some in _sliced(messages):
            oldest = min([message.timestamp for message in some]) // NS_PER_MS
            # The horizon covers older ones, so a deferral or nsqd's clock can delay no more.
            piece = _Slice(some, min(max(oldest, now - IN_TIME_MS), now))
            self._in_hand.append(piece)
            self._inbox.append(piece)
        self._stirred.set()

    async def _parse_inbox(self) -> None:
        """Parse the next batch while the database writes the last."""
        intake = self.host.intake
        while self._inbox or not self._stopping:
            if not self._inbox or self._unanswered > (intake.workers + 1) * intake.batch_size:
                self._stirred.clear()
                await self._stirred.wait()
                continue
            piece = self._inbox.popleft()
            try:
                requests = await self._parse(piece)
            except Exception as error:
                if not isinstance(error, Unavailable):
                    report_bug(error, "parsing")
                self._release(piece, is_applied=False)
                continue
            self._unanswered += len(requests)
            task = asyncio.create_task(self._apply_and_finish(piece, requests))
            self._applying.add(task)
            task.add_done_callback(self._applying.discard)
            await asyncio.sleep(0)

    async def _parse(self, piece: _Slice) -> list[Request]:
        parse, most = self.host.intake.parse, 5 * self.host.intake.batch_size
        requests: list[Request] = []
        last = piece.messages[-1]
        correction_ns = await self.host.clocks.correction_ns(
            last.connection.address, last.timestamp
        )
        time_slice = TimeSlice()
        for message in piece.messages:
            for request in parse(message.body, message.timestamp + correction_ns, message.id):
                requests.append(request)
                if time_slice.is_over():
                    await time_slice.pass_on()
                    if len(requests) >= most:  # A huge array goes in piece by piece.
                        await self.host.intake.apply(requests)
                        self._subscriber.note_progress()
                        requests = []
        return requests

    async def _apply_and_finish(self, piece: _Slice, requests: list[Request]) -> None:
        is_applied, piece.is_with_intake = False, True
        try:
            with suppress(Unavailable):
                await self.host.intake.apply(requests, piece.sent_at)
                is_applied = True
        finally:
            self._release(piece, is_applied)
            self._unanswered -= len(requests)
            self._stirred.set()

    def _release(self, piece: _Slice, is_applied: bool) -> None:
        """Answer nsqd in the order received, so that its count of finishes says which they are."""
        piece.is_applied = is_applied
        while self._in_hand and self._in_hand[0].is_applied is not None:
            first = self._in_hand.popleft()
            answer = self._subscriber.finish if first.is_applied else self._subscriber.requeue
            answer(first.messages)
