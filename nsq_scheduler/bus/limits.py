"""What one nsqd will take, and how messages are packed to fit it."""

import re
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nsq import protocol

from .config import BusConfig

#: Long enough to spare nsqd a reconnect per publish, short enough to notice a new permission.
DENIAL_LASTS = 10.0

_size = struct.Struct(">i").pack
_TOO_BIG = re.compile(r"MPUB (message|body) too big \d+ > (\d+)")


@dataclass(frozen=True)
class Refusal:
    """A message that nsqd can never take: the one at `index` in its topic's list."""

    topic: str
    index: int
    reason: str


class Chunk(NamedTuple):
    """Some of a topic's messages, and their places in the caller's list."""

    topic: str
    indexes: Sequence[int]
    bodies: list[bytes]

    def encode(self) -> bytes:
        """One MPUB. pynsq's own encoder takes quadratic time."""
        parts = [b""] * (2 * len(self.bodies))
        parts[::2] = map(_size, map(len, self.bodies))
        parts[1::2] = self.bodies
        body = _size(len(self.bodies)) + b"".join(parts)
        return bytes(protocol._command(protocol.MPUB, body, self.topic))


def valid_name(name: str) -> bool:
    """Whether nsqd takes this for a topic or channel. pynsq lets a final newline through."""
    return bool(protocol.valid_topic_name(name)) and not name.endswith("\n")


class Limits:
    """Starts from the configured sizes and learns from nsqd's errors."""

    def __init__(self, config: BusConfig) -> None:
        self._sizes = {"message": config.max_msg_size, "body": config.max_body_size}
        self._denied_until: dict[str, float] = {}

    @property
    def max_msg_size(self) -> int:
        # An MPUB's body holds a count, and a size before each message.
        return min(self._sizes["message"], self._sizes["body"] - 8)

    def pack(self, chunks: list[Chunk], refusals: list[Refusal]) -> list[Chunk]:
        """Chunks that each fit one MPUB. What can never fit is added to `refusals`."""
        return [part for chunk in chunks for part in self._split(self._sift(chunk, refusals))]

    def question(self, topic: str) -> bytes:
        """An MPUB that sends no message and fails, naming the first limit in `topic`'s way."""
        head = b"MPUB %b\n" % topic.encode()
        return head + _size(min(self._sizes["body"], 2**31 - 1)) + _size(1) + _size(2**31 - 1)

    def learn(self, topic: str, error: str) -> bool:
        """Take note of nsqd's error for an MPUB. False if it tells nothing new."""
        if error.startswith("E_UNAUTHORIZED"):
            now = time.monotonic()
            self._denied_until = {t: end for t, end in self._denied_until.items() if end > now}
            self._denied_until[topic] = now + DENIAL_LASTS
            return True
        if (found := _TOO_BIG.search(error)) and int(found[2]) < self._sizes[found[1]]:
            self._sizes[found[1]] = int(found[2])
            return True
        return False

    def _sift(self, chunk: Chunk, refusals: list[Refusal]) -> Chunk:
        topic, limit = chunk.topic, self.max_msg_size
        fault = self._topic_fault(topic)
        if not fault and all(chunk.bodies) and max(map(len, chunk.bodies), default=0) <= limit:
            return chunk
        indexes, bodies = [], []
        for index, body in zip(chunk.indexes, chunk.bodies, strict=True):
            if fault:
                refusals.append(Refusal(topic, index, fault))
            elif not body:
                refusals.append(Refusal(topic, index, "nsqd takes no empty message"))
            elif len(body) > limit:
                reason = f"the message has {len(body)} bytes, and nsqd takes at most {limit}"
                refusals.append(Refusal(topic, index, reason))
            else:
                indexes.append(index)
                bodies.append(body)
        return Chunk(topic, indexes, bodies)

    def _topic_fault(self, topic: str) -> str | None:
        if not valid_name(topic):
            return f"{topic[:80]!r} is not a topic name: use 1 to 64 of a-z A-Z 0-9 . _ -"
        if self._denied_until.get(topic, 0) > time.monotonic():
            return f"nsqd does not authorise publishing to {topic!r}"
        return None

    def _split(self, chunk: Chunk) -> Iterator[Chunk]:
        topic, indexes, bodies = chunk
        room = self._sizes["body"] - 4
        start = used = 0
        for end, size in enumerate(map(len, bodies)):
            used += 4 + size
            if used > room:
                yield Chunk(topic, indexes[start:end], bodies[start:end])
                start, used = end, 4 + size
        if bodies:
            yield Chunk(topic, indexes[start:], bodies[start:])
