"""Splits the bytes that nsqd sends into frames, all of one socket read at once."""

import struct
from typing import Protocol

import msgspec
from nsq import protocol

from .config import Address

_FRAME_HEAD = struct.Struct(">II")  # size of what follows it, frame type
_MESSAGE_HEAD = struct.Struct(">qH16s")  # timestamp, attempts, id


class Origin(Protocol):
    """The connection that a message came on, and must be answered on."""

    address: Address
    in_flight: int

    def send(self, data: bytes) -> None: ...


class Message(msgspec.Struct, eq=False):
    """One delivery. A redelivery has the same timestamp and id, but is another object."""

    #: When nsqd received it, in nanoseconds.
    timestamp: int
    attempts: int
    id: bytes
    body: bytes
    connection: Origin


class FrameReader:
    def __init__(self, connection: Origin) -> None:
        self._connection = connection
        self._pieces: list[bytes] = []
        self._missing = 0

    def read(self, data: bytes) -> tuple[list[Message], list[tuple[int, bytes]]]:
        """The messages, and the other frames as (type, content), that `data` completes."""
        messages: list[Message] = []
        others: list[tuple[int, bytes]] = []
        # Join only when a frame is whole, so that a large one is not copied at every read.
        self._pieces.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return messages, others
        data = b"".join(self._pieces)

        frame_head, message_head = _FRAME_HEAD.unpack_from, _MESSAGE_HEAD.unpack_from
        message_type, connection = protocol.FRAME_TYPE_MESSAGE, self._connection
        start, length = 0, len(data)
        while start + 8 <= length:
            size, kind = frame_head(data, start)
            if kind > message_type or size < (30 if kind == message_type else 4):
                raise ValueError("the answer is not NSQ's TCP protocol; is this the right port?")
            end = start + 4 + size
            if end > length:
                self._missing = end - length
                break
            if kind == message_type:
                stamp, attempts, name = message_head(data, start + 8)
                messages.append(Message(stamp, attempts, name, data[start + 34 : end], connection))
            else:
                others.append((kind, data[start + 8 : end]))
            start = end
        self._pieces = [data[start:]] if start < length else []
        return messages, others
