"""A timer's row in its two forms, and the lane that it lies in."""

from enum import IntEnum

from msgspec import Struct

from ...model.ordering.definition import Ending
from ...model.timers import progress
from ...model.timers.plain import Plain
from ...model.timers.record import decode, tail_length
from ...model.timers.timer import State, Timer


class Lane(IntEnum):
    """The parts of the index that serves firing, listing and purging. The numbers are stored."""

    DUE = 0  # By when it next fires. The other lanes go by when the timer last changed.
    PAUSED = 1
    BUSY = 2  # Nothing left to fire, but a run is open.
    DONE = 3
    DONE_KEPT = 4  # Not purged: it has a failed run, or see `progress.used_up`.
    FAILED = 5
    CANCELLED = 6
    UNSTARTED = 7
    FIRED = 8  # Done. The record is from before its only fire, which reading replays.
    FAILED_KEPT = 9  # Not purged while it has a failed run.


LANES: dict[State, tuple[Lane, ...]] = {
    "scheduled": (Lane.DUE, Lane.BUSY),
    "paused": (Lane.PAUSED,),
    "done": (Lane.FIRED, Lane.DONE, Lane.DONE_KEPT),
    "failed": (Lane.FAILED, Lane.FAILED_KEPT),
    "cancelled": (Lane.CANCELLED,),
}
#: A longer record goes in a table of its own, which is read only when a batch has room for it.
SHORT_BYTES = 8000
#: Of a timer that is not stored.
NO_LANE = -1
# Plain integers, which are much faster to reach.
DUE, FIRED, CANCELLED = Lane.DUE.value, Lane.FIRED.value, Lane.CANCELLED.value
_ENDED: dict[Ending, int] = {"done": Lane.DONE, "failed": Lane.FAILED, "cancelled": Lane.CANCELLED}
_KEPT = _ENDED | {"done": Lane.DONE_KEPT, "failed": Lane.FAILED_KEPT}

#: A place in a lane: a time, and a serial to break ties.
Cursor = tuple[int, int]
#: A row as it was read: its serial, its key (the id in UTF-8), its lane, its time and its record.
Stored = tuple[int, bytes, int, int, bytes]


class PlainRow(Struct, gc=False):
    """A live plain timer that no command by tag has changed."""

    id: str
    plain: Plain
    stored: Stored


class Row(Struct, gc=False):
    """A `Timer`, and what is stored for it."""

    timer: Timer
    key: bytes
    #: None if the timer is not stored.
    record: bytes | None = None
    serial: int = 0
    lane: int = NO_LANE
    at: int = 0
    tags: tuple[str, ...] = ()
    generation: int = 0
    #: How the timer had ended, if it had, so that a new ending is announced once.
    ending: Ending | None = None
    former_tags: tuple[str, ...] = ()
    #: True if one of its tags has commands, which reading it has applied.
    obeyed: bool = False


def short_and_long(record: bytes) -> tuple[bytes, bytes]:
    """What goes in the timer's row, and what in `long_records`."""
    cut = len(record) - tail_length(record)
    return (record[:cut], record[cut:]) if 1 < cut <= SHORT_BYTES else (record[:1], record)


def stored_row(serial: int, key: bytes, lane: int, at: int, record: bytes) -> Row:
    """A timer that cannot be read comes back as failed. Raises NewerRecord."""
    try:
        timer = decode(key.decode(), record)
    except (ValueError, RecursionError) as error:
        timer = Timer(key.decode(errors="replace"))
        progress.fail(timer, f"the stored timer cannot be read: {error}", max(at, 1))
        return Row(timer, key, record, serial, lane, at)
    try:
        if lane == FIRED:
            progress.take_due(timer, at, at, 1)
            progress.finish_if_idle(timer, at)
        elif (definition := timer.definition) and definition.schedule.repeats and timer.next_at:
            definition.schedule.check()
    except Exception as error:  # Its zone may be gone, say. Find out here, not mid-batch.
        progress.fail(timer, f"the stored schedule cannot be read: {error!r}", max(at, 1))
        ending = None
    else:
        ending = timer.ending
    tags, former = timer.tags, timer.former_tags() if timer.journal else ()
    return Row(timer, key, record, serial, lane, at, tags, timer.work.generation, ending, former)


def place(timer: Timer) -> tuple[int, int]:
    """The lane and time that a timer belongs at."""
    if timer.live:
        if (due := progress.wakes_at(timer)) is not None:
            return DUE, due
        lane: int = Lane.PAUSED if timer.paused else Lane.BUSY
    elif timer.ending is None:
        lane = Lane.UNSTARTED
    else:
        kept = timer.work.has_failed_runs or progress.used_up(timer)
        lane = (_KEPT if kept else _ENDED)[timer.ending]
    newest = timer.newest_stamp()
    changed_at = max(timer.ended_at, newest.received if newest else 0)
    return lane if changed_at else NO_LANE, changed_at
