"""Timers, history and tag orders as they are stored: a byte for the format, then MessagePack.

Structs are arrays, so a field is known by its place. Any change to a struct that is marked
"Stored" needs a new FORMAT, and a migration or a reader for the one before.
"""

import msgspec

from ..errors import SchedulerError
from .definition import Definition
from .history import Commanded, Fired, History, Missed
from .instruction import Instruction
from .journal import Journal
from .timer import Progress, Timer, Workload
from .triggers import Triggers

FORMAT = 1
#: A record from the first of these up to the second is a later release's. Any other is damaged.
NEWER_FORMATS = bytes([FORMAT + 1]), b"\x80"

_FORMAT_BYTE = bytes([FORMAT])
_Parts = tuple[Definition | None, Progress, History, Workload, Journal | None, Triggers | None]
_encode = msgspec.msgpack.Encoder().encode
_decode_timer = msgspec.msgpack.Decoder(_Parts).decode
_decode_orders = msgspec.msgpack.Decoder(list[Instruction]).decode
_decode_commands = msgspec.msgpack.Decoder(list[Commanded]).decode
_decode_fires = msgspec.msgpack.Decoder(list[Fired | Missed]).decode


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


def encode_entries(entries: list[Commanded] | list[Fired | Missed]) -> bytes:
    return _FORMAT_BYTE + _encode(entries)


def decode_commands(record: bytes) -> list[Commanded]:
    return _decode_commands(_body(record))


def decode_fires(record: bytes) -> list[Fired | Missed]:
    return _decode_fires(_body(record))


def _body(record: bytes) -> bytes:
    if record[:1] == _FORMAT_BYTE:
        return record[1:]
    if NEWER_FORMATS[0] <= record[:1] < NEWER_FORMATS[1]:
        raise NewerRecord(f"a newer release stored it, in format {record[0]}; upgrade this node")
    raise ValueError("it does not begin with a format number")
