"""The stand-in's topics and channels."""

import asyncio
import struct
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Protocol

from nsq import protocol

#: nsqd's default --mem-queue-size.
MAX_UNREAD = 10_000


class Receiver(Protocol):
    ready: int
    in_flight: int
    msg_timeout: float

    def send(self, content: bytes, kind: int) -> None: ...

    def stats(self) -> dict[str, Any]: ...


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
    paused: bool = False
    message_count: int = 0
    requeue_count: int = 0
    timeout_count: int = 0

    def stats(self) -> dict[str, Any]:
        in_flight = sum(client is not None for _, client, _ in self.out.values())
        return {
            "depth": len(self.queue),
            "backend_depth": 0,
            "in_flight_count": in_flight,
            "deferred_count": len(self.out) - in_flight,
            "message_count": self.message_count,
            "requeue_count": self.requeue_count,
            "timeout_count": self.timeout_count,
            "clients": [client.stats() for client in self.clients],
            "paused": self.paused,
        }

    def deliver(self) -> None:
        while self.queue and not self.paused:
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
        self.timeout_count += self.out[message_id][1] is not None
        self.queue.append(self.take_back(message_id))
        self.deliver()


class Topic:
    def __init__(self) -> None:
        #: Holds the backlog from the start, and goes to whoever subscribes first.
        self.channels = [Channel()]
        self.named: dict[str, Channel] = {}
        self.message_count = 0

    def channel(self, name: str) -> Channel:
        if name not in self.named:
            if self.named:
                self.channels.append(Channel())
            self.named[name] = self.channels[-1]
        return self.named[name]

    def stats(self, only_channel: str) -> dict[str, Any]:
        channels = [
            {"channel_name": name, **channel.stats()}
            for name, channel in sorted(self.named.items())
            if only_channel in ("", name)
        ]
        return {
            "channels": channels,
            "depth": 0 if self.named else len(self.channels[0].queue),
            "backend_depth": 0,
            "message_count": self.message_count,
            "paused": False,
        }

    def drop_unused(self) -> None:
        """An ephemeral channel goes with its last client."""
        for name, channel in list(self.named.items()):
            if name.endswith("#ephemeral") and not channel.clients:
                del self.named[name]
        self.channels = list(self.named.values()) or [Channel()]
