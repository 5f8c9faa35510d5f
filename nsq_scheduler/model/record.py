"""Timers and tag orders as they are stored: one byte for the format, then MessagePack.

Structs are arrays, so a field is known by its place. Any change to a struct that is marked
"Stored" needs a new FORMAT, and a migration or a reader for the one before.
"""

import msgspec

from ..errors import SchedulerError
from .definition import Definition
from .history import History
from .instruction import Instruction
from .journal import Journal
from .timer import Progress, Timer, Workload
from .triggers import Triggers

FORMAT = 1

_FORMAT_BYTE = bytes([FORMAT])
_Parts = tuple[Definition | None, Progress, History, Workload, Journal | None, Triggers | None]
_encode = msgspec.msgpack.Encoder().encode
_decode_timer = msgspec.msgpack.Decoder(_Parts).decode
_decode_orders = msgspec.msgpack.Decoder(list[Instruction]).decode


class NewerRecord(SchedulerError):
    """A later release wrote it. It must be left as it is."""


def encode(timer: Timer) -> bytes:
    """The id is left out, since it is the key."""
    return _FORMAT_BYTE + _encode(
        (timer.definition, timer.progress, timer.history, timer.work, timer.journal, timer.triggers)
    )


def decode(timer_id: str, record: bytes) -> Timer:
    """Raises NewerRecord, or ValueError for damage."""
    return Timer(timer_id, *_decode_timer(_body(record)))


def encode_orders(orders: list[Instruction]) -> bytes:
    return _FORMAT_BYTE + _encode(orders)


def decode_orders(record: bytes) -> list[Instruction]:
    """Raises as `decode` does."""
    return _decode_orders(_body(record))


def _body(record: bytes) -> bytes:
    if record[:1] == _FORMAT_BYTE:
        return record[1:]
    if _FORMAT_BYTE < record[:1] < b"\x80":
        raise NewerRecord(f"a newer release stored it, in format {record[0]}; upgrade this node")
    raise ValueError("it does not begin with a format number")
