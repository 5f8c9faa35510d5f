"""What one nsqd will take, and how messages are packed to fit it."""

import re
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from nsq import protocol

from .config import BusConfig

#: How long we remember that nsqd did not authorise a topic. Each new try costs a reconnect.
DENIAL_SECONDS = 10.0
#: After nsqd has failed to write a topic, we send it nothing for that topic for this long.
REST_SECONDS = 1.0
#: For how long after that failure the topic's messages go one to an MPUB.
CAUTION_SECONDS = 60.0

_size = struct.Struct(">i").pack
_DENIED, _NOT_WRITTEN = "E_UNAUTHORIZED", "E_MPUB_FAILED"
_TOO_BIG = re.compile(r"MPUB (message|body) too big \d+ > (\d+)")


@dataclass(frozen=True)
class Refusal:
    """A message that nsqd has not confirmed: the one at `index` in its topic's list."""

    topic: str
    index: int
    reason: str
    #: True if it may go through later. Else nsqd can never take it.
    temporary: bool = False


class Chunk(NamedTuple):
    """Some of a topic's messages, and their places in the caller's list."""

    topic: str
    indexes: Sequence[int]
    bodies: list[bytes]

    def encode(self) -> bytes:
        """One MPUB. pynsq's own encoder takes quadratic time."""
        parts = [_head(self.topic), _size(self.size + 4), _size(len(self.bodies))]
        for body in self.bodies:
            parts += _size(len(body)), body
        return b"".join(parts)

    @property
    def size(self) -> int:
        """Of the messages in an MPUB, where each has its length before it."""
        return sum(map(len, self.bodies), 4 * len(self.bodies))

    def refuse_for_now(self, reason: str) -> list[Refusal]:
        return [Refusal(self.topic, index, reason, temporary=True) for index in self.indexes]


def _head(topic: str) -> bytes:
    return b"%b %b\n" % (protocol.MPUB, topic.encode())


@lru_cache(maxsize=4096)
def valid_name(name: str) -> bool:
    """Whether nsqd takes this for a topic or channel. pynsq lets a final newline through."""
    return bool(protocol.valid_topic_name(name)) and not name.endswith("\n")


class _Fault(NamedTuple):
    """nsqd's last error for one topic, and when it came, on the monotonic clock."""

    at: float
    error: str


class Limits:
    """Starts from the configured sizes and learns from nsqd's errors."""

    def __init__(self, config: BusConfig) -> None:
        self._sizes = {"message": config.max_msg_size, "body": config.max_body_size}
        self._faults: dict[str, _Fault] = {}

    @property
    def max_msg_size(self) -> int:
        # An MPUB's body holds a count, and a size before each message.
        return min(self._sizes["message"], self._sizes["body"] - 8)

    def pack(self, chunks: list[Chunk], refusals: list[Refusal]) -> list[Chunk]:
        """Chunks that each fit one MPUB. What can never fit is added to `refusals`."""
        limit, packed = self.max_msg_size, []
        for chunk in chunks:
            is_usual = chunk.topic not in self._faults and valid_name(chunk.topic)
            if is_usual and 0 < chunk.size <= limit and all(chunk.bodies):
                packed.append(chunk)
            else:
                packed += self._split(self._sift(chunk, refusals))
        return packed

    def failing_mpub(self, topic: str) -> bytes:
        """An MPUB that sends no message. Its error names the first limit that applies."""
        most = min(self._sizes["body"], 2**31 - 1)
        return _head(topic) + _size(most) + _size(1) + _size(2**31 - 1)

    def learn(self, topic: str, error: str) -> bool:
        """Take note of nsqd's error for an MPUB. False if it tells nothing new."""
        if error.startswith((_DENIED, _NOT_WRITTEN)):
            now = time.monotonic()
            self._faults = {t: f for t, f in self._faults.items() if now - f.at < CAUTION_SECONDS}
            self._faults[topic] = _Fault(now, error)
            return True
        if (found := _TOO_BIG.search(error)) and int(found[2]) < self._sizes[found[1]]:
            self._sizes[found[1]] = int(found[2])
            return True
        return False

    def cannot_write(self, topic: str) -> str | None:
        """nsqd's error, if it has only just failed to write this topic."""
        return self._recent(topic, _NOT_WRITTEN, REST_SECONDS)

    def _recent(self, topic: str, code: str, seconds: float) -> str | None:
        fault = self._faults.get(topic)
        if fault and fault.error.startswith(code) and time.monotonic() - fault.at < seconds:
            return fault.error
        return None

    def _sift(self, chunk: Chunk, refusals: list[Refusal]) -> Chunk:
        topic, limit = chunk.topic, self.max_msg_size
        fault = self.topic_fault(topic)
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

    def topic_fault(self, topic: str) -> str | None:
        if not valid_name(topic):
            return f"{topic[:80]!r} is not a topic name: use 1 to 64 of a-z A-Z 0-9 . _ -"
        if self._recent(topic, _DENIED, DENIAL_SECONDS):
            return f"nsqd does not authorise publishing to {topic!r}"
        return None

    def _split(self, chunk: Chunk) -> Iterator[Chunk]:
        topic, indexes, bodies = chunk
        # nsqd keeps the messages of an MPUB up to the one that fails, and does not say which.
        room = 0 if self._recent(topic, _NOT_WRITTEN, CAUTION_SECONDS) else self._sizes["body"] - 4
        start = used = 0
        for end, size in enumerate(map(len, bodies)):
            used += 4 + size
            if used > room and end > start:
                yield Chunk(topic, indexes[start:end], bodies[start:end])
                start, used = end, 4 + size
        if bodies:
            yield Chunk(topic, indexes[start:], bodies[start:])
