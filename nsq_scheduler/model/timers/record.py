"""Timers, history and commands by tag as they are stored: a format byte, then MessagePack.

Structs are arrays, so a field is known by its place. A release that changes a struct marked
"Stored" needs a new FORMAT. Each so far only adds to the one before, so one decoder reads all.
"""

import msgspec
from msgspec.structs import replace

from ...errors import SchedulerError
from ..ordering.definition import Definition
from ..ordering.instruction import Instruction
from ..ordering.journal import Journal
from .history import Commanded, Fired, History, Missed
from .plain import Plain
from .timer import Progress, Timer, Workload
from .triggers import Triggers

FORMAT = 3
#: A record from the first of these up to the second is a later release's. Any other is damaged.
NEWER_FORMATS = bytes([FORMAT + 1]), b"\x80"
#: A repeating timer's record is padded to a multiple of this. Each fire adds to its history, and
#: InnoDB rewrites a row for half the cost if its length stays the same.
GROWTH_STEP_BYTES = 128
#: A repeating timer's payload goes at the end of its record if it is this long, so that the store
#: can keep it apart and need not write it at each fire.
TAIL_BYTES = 1000

_PADDING = b"\0"
_FORMAT_1, _FORMAT_BYTE = b"\x01", bytes([FORMAT])
_READABLE = [bytes([number]) for number in range(FORMAT, 0, -1)]
_Parts = tuple[Definition | None, Progress, History, Workload, Journal | None, Triggers | None]
#: The second byte of a plain record. MessagePack has no use for it, so no full record has it there.
PLAIN_MARK = b"\xc1"
#: The second byte of a record with its payload at the end. The next four give the payload's length.
TAIL_MARK = b"\x01"
_PLAIN_HEADS = [each + PLAIN_MARK for each in _READABLE]
#: Most timers are cancelled or reset. This padding lets that be written in place.
_PLAIN_WITH_ROOM = _PLAIN_HEADS[0] + _PADDING * 52

_encode = msgspec.msgpack.Encoder().encode
_decode_timer = msgspec.msgpack.Decoder(_Parts).decode
_decode_plain = msgspec.msgpack.Decoder(Plain).decode
_decode_tag_commands = msgspec.msgpack.Decoder(list[Instruction]).decode
_decode_commands = msgspec.msgpack.Decoder(list[Commanded]).decode
_decode_fires = msgspec.msgpack.Decoder(list[Fired | Missed]).decode


class NewerRecord(SchedulerError):
    """A later release wrote it. It must be left as it is."""


def encode_plain(plain: Plain) -> bytes:
    return _PLAIN_WITH_ROOM + _encode(plain)


def rewrite_plain(plain: Plain, old: bytes) -> bytes:
    """As long as the `old` record, if it fits."""
    body = _encode(plain)
    spare = len(old) - len(body) - 2
    return (_PLAIN_HEADS[0] + _PADDING * spare if spare >= 0 else _PLAIN_WITH_ROOM) + body


def decode_plain(record: bytes) -> Plain | None:
    """None for any other record, and for one that is damaged."""
    try:
        return _decode_plain(record[2:].lstrip(_PADDING)) if record[:2] in _PLAIN_HEADS else None
    except ValueError:
        return None


def encode(timer: Timer) -> bytes:
    """The full form. The id is left out, since it is the key."""
    definition, head, tail = timer.definition, _FORMAT_BYTE, b""
    repeats = definition and definition.schedule.repeats
    if definition and repeats and len(definition.payload) >= TAIL_BYTES:
        definition, tail = replace(definition, payload=b""), definition.payload
        head += TAIL_MARK + len(tail).to_bytes(4)
    body = _encode(
        (definition, timer.progress, timer.history, timer.work, timer.journal, timer.triggers)
    )
    if repeats:
        body = _PADDING * (-len(body) % GROWTH_STEP_BYTES) + body
    return head + body + tail


def tail_length(record: bytes) -> int:
    return int.from_bytes(record[2:6]) if record[1:2] == TAIL_MARK else 0


def decode(timer_id: str, record: bytes) -> Timer:
    """Either form. Raises NewerRecord, or ValueError for damage."""
    if plain := decode_plain(record):
        return plain.timer(timer_id)
    body, tail = _body(record), b""
    if length := tail_length(record):
        body, tail = record[6:-length], record[-length:]
    timer = Timer(timer_id, *_decode_timer(body.lstrip(_PADDING)))
    if tail and timer.definition:
        timer.definition.payload = tail
    if timer.journal and timer.definition and record.startswith(_FORMAT_1):
        # A start or modify did more then, so to apply one again could bring back a pause, say.
        timer.journal.forbid_replay(timer.definition)
    return timer


def encode_tag_commands(commands: list[Instruction]) -> bytes:
    return _FORMAT_BYTE + _encode(commands)


def decode_tag_commands(record: bytes) -> list[Instruction]:
    """Raises as `decode` does."""
    return _decode_tag_commands(_body(record))


def encode_entries(entries: list[Commanded] | list[Fired | Missed]) -> bytes:
    return _FORMAT_BYTE + _encode(entries)


def decode_commands(record: bytes) -> list[Commanded]:
    return _decode_commands(_body(record))


def decode_fires(record: bytes) -> list[Fired | Missed]:
    return _decode_fires(_body(record))


def _body(record: bytes) -> bytes:
    if record[:1] in _READABLE:
        return record[1:]
    if NEWER_FORMATS[0] <= record[:1] < NEWER_FORMATS[1]:
        raise NewerRecord(f"a newer release stored it, in format {record[0]}; upgrade this node")
    raise ValueError("it does not begin with a format number")
