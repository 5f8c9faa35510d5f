"""Tells a `start_at` or `end_at` that names an instant from one that names a local time.

A `Schedule` holds both alike. They differ once its zone changes: see `timing.meant_schedule`.
"""

from datetime import datetime, timedelta

import msgspec

from ...schedules import Schedule
from ..ordering.instruction import Bounds


class _Bounds(msgspec.Struct):
    start_at: object = None
    end_at: object = None


class _Command(msgspec.Struct):
    schedule: _Bounds


_read = msgspec.json.Decoder(_Command).decode


def instants_in(command: bytes, schedule: Schedule) -> Bounds:
    """The bounds of a valid command's schedule, with None for one that is a local time."""
    written = _read(command).schedule
    return (
        _if_instant(written.start_at, schedule.start_at, schedule),
        _if_instant(written.end_at, schedule.end_at, schedule),
    )


def _if_instant(written: object, time: int | None, schedule: Schedule) -> int | None:
    if time is None or not written:  # A rule's DTSTART is no field.
        return None
    if not isinstance(written, str) or written.strip().upper().endswith("Z"):
        return time
    try:
        offset = datetime.fromisoformat(written.strip()).utcoffset()
    except ValueError:  # It names its zone, as Go and Java write it.
        return None
    is_local = offset in (None, timedelta(milliseconds=schedule.zone.offset(time)))
    return None if is_local else time
