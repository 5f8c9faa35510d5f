"""The stand-in's topics and channels."""

import asyncio
import struct
from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

from nsq import protocol

#: nsqd's default --mem-queue-size.
MAX_UNREAD = 10_000


class Receiver(Protocol):
    ready: int
    in_flight: int
    msg_timeout: float

    def send(self, content: bytes, kind: int) -> None: ...


@dataclass
class Message:
    timestamp: int
    id: bytes
    body: bytes
    attempts: int = 0


@dataclass
class Channel:
    queue: deque[Message] = field(default_factory=deque)
    clients: deque[Receiver] = field(default_factory=deque)
    #: In flight to a client, or deferred (no client), until the timer puts it back.
    out: dict[bytes, tuple[Message, Receiver | None, asyncio.TimerHandle]] = field(
        default_factory=dict
    )

    def deliver(self) -> None:
        while self.queue:
            client = next((each for each in self.clients if each.in_flight < each.ready), None)
            if client is None:
                return
            self.clients.rotate(-1)
            message = self.queue.popleft()
            message.attempts = min(message.attempts + 1, 0xFFFF)
            self.lend(message, client, client.msg_timeout)
            head = struct.pack(">qH", message.timestamp, message.attempts)
            client.send(head + message.id + message.body, protocol.FRAME_TYPE_MESSAGE)

    def trim(self) -> None:
        """Memory is all there is, so a channel that nobody reads keeps only the newest."""
        while not self.clients and len(self.queue) > MAX_UNREAD:
            self.queue.popleft()

    def lend(self, message: Message, client: Receiver | None, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._expire, message.id)
        self.out[message.id] = (message, client, timer)
        if client:
            client.in_flight += 1

    def take_back(self, message_id: bytes) -> Message:
        message, client, timer = self.out.pop(message_id)
        timer.cancel()
        if client:
            client.in_flight -= 1
        return message

    def _expire(self, message_id: bytes) -> None:
        self.queue.append(self.take_back(message_id))
        self.deliver()


class Topic:
    def __init__(self) -> None:
        #: Holds the backlog from the start, and goes to whoever subscribes first.
        self.channels = [Channel()]
        self._named: dict[str, Channel] = {}

    def channel(self, name: str) -> Channel:
        if name not in self._named:
            if self._named:
                self.channels.append(Channel())
            self._named[name] = self.channels[-1]
        return self._named[name]

    @property
    def is_read(self) -> bool:
        return bool(self._named)

    def drop_unused(self) -> None:
        """An ephemeral channel goes with its last client."""
        for name, channel in list(self._named.items()):
            if name.endswith("#ephemeral") and not channel.clients:
                del self._named[name]
        self.channels = list(self._named.values()) or [Channel()]
