"""Timers, history and commands by tag as they are stored: a format byte, then MessagePack.

Structs are arrays, so a field is known by its place. A release that changes a struct marked
"Stored" needs a new FORMAT. Format 2 only adds fields at the ends, so one decoder reads both.
"""

import msgspec

from ...errors import SchedulerError
from ...schedules import Schedule
from ..ordering.definition import Definition
from ..ordering.instruction import Author, Instruction
from ..ordering.journal import Journal
from ..ordering.stamp import Stamp
from .history import Commanded, Fired, History, Missed
from .timer import Progress, Timer, Workload
from .triggers import Triggers

FORMAT = 2
#: A record from the first of these up to the second is a later release's. Any other is damaged.
NEWER_FORMATS = bytes([FORMAT + 1]), b"\x80"
#: A repeating timer's record is padded to a multiple of this. Each fire adds to its history, and
#: InnoDB rewrites a row for half the cost if its length stays the same.
GROWTH_STEP_BYTES = 128

_PADDING = b"\0"
_FORMAT_1, _FORMAT_BYTE = b"\x01", bytes([FORMAT])
_Parts = tuple[Definition | None, Progress, History, Workload, Journal | None, Triggers | None]
#: Begins the short form, which is half the size. MessagePack has no use for the second byte.
_PLAIN = _FORMAT_1 + b"\xc1"
_Plain = tuple[Stamp, int | None, int, str, bytes, tuple[str, ...], Author | None]
_ON_THE_BUS, _IDLE = Author(), Workload()

_encode = msgspec.msgpack.Encoder().encode
_decode_timer = msgspec.msgpack.Decoder(_Parts).decode
_decode_plain = msgspec.msgpack.Decoder(_Plain).decode
_decode_orders = msgspec.msgpack.Decoder(list[Instruction]).decode
_decode_commands = msgspec.msgpack.Decoder(list[Commanded]).decode
_decode_fires = msgspec.msgpack.Decoder(list[Fired | Missed]).decode


class NewerRecord(SchedulerError):
    """A later release wrote it. It must be left as it is."""


def encode(timer: Timer) -> bytes:
    """The id is left out, since it is the key."""
    definition = timer.definition
    if definition and _is_plain(timer, definition):
        schedule, author = definition.schedule, timer.history.commands[0].author
        return _PLAIN + _encode(
            (
                definition.stamp,
                schedule.after,
                definition.first_at,
                definition.action,
                definition.payload,
                definition.tags,
                None if author == _ON_THE_BUS else author,
            )
        )
    body = _encode(
        (definition, timer.progress, timer.history, timer.work, timer.journal, timer.triggers)
    )
    if definition and definition.schedule.repeats:
        body = _PADDING * (-len(body) % GROWTH_STEP_BYTES) + body
    return _FORMAT_BYTE + body


def decode(timer_id: str, record: bytes) -> Timer:
    """Raises NewerRecord, or ValueError for damage."""
    if not record.startswith(_PLAIN):
        return Timer(timer_id, *_decode_timer(_body(record).lstrip(_PADDING)))
    stamp, after, due, action, payload, tags, author = _decode_plain(record[2:])
    schedule = Schedule(after, due if after is None else None)
    return Timer(
        timer_id,
        Definition(stamp, schedule, action, payload, due, tags),
        Progress(due),
        History([Commanded(stamp.received, "started", author or _ON_THE_BUS)]),
    )


def _is_plain(timer: Timer, start: Definition) -> bool:
    """Whether it is a one-shot as most are: no option set, and nothing has happened to it."""
    if timer.journal or timer.triggers or timer.progress != Progress(start.first_at):
        return False
    after = start.schedule.after
    return (
        not (start.notify or start.note or start.paused or start.ending)
        and start.schedule == Schedule(after, start.first_at if after is None else None)
        and len(timer.history.commands) == 1
        and timer.work == _IDLE
    )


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
    if record[:1] in (_FORMAT_BYTE, _FORMAT_1):
        return record[1:]
    if NEWER_FORMATS[0] <= record[:1] < NEWER_FORMATS[1]:
        raise NewerRecord(f"a newer release stored it, in format {record[0]}; upgrade this node")
    raise ValueError("it does not begin with a format number")
