"""What commands have made of a timer. `rules` says how each command changes it."""

from typing import Literal

from msgspec import Struct

from ...schedules import Schedule
from .instruction import Bounds
from .stamp import Stamp

Ending = Literal["done", "failed", "cancelled"]
MAX_TAGS = 32


class OwedSpan(Struct, frozen=True, array_like=True, gc=False):
    """Times of a repeating schedule that came before a pause or an edit, and may not have fired."""

    #: Its `end_at` is the end of the span.
    schedule: Schedule
    first_at: int
    #: Whether its fires add to the run count. False only in records of format 1.
    counts: bool = True


class Definition(Struct, array_like=True, gc=False):
    """Stored: see `record`."""

    #: Of the latest start.
    stamp: Stamp
    schedule: Schedule
    #: JSON, with a blank in place of the payload.
    action: str
    payload: bytes
    #: The first time since the schedule was set or resumed. It also fixes the grid of `every`.
    first_at: int | None
    tags: tuple[str, ...] = ()
    notify: str = ""
    note: str = ""
    paused: bool = False
    ending: Ending | None = None
    ended_at: int = 0
    #: The fields that end in `_by` are mostly None, to save space. Read the properties below.
    planned_by: Stamp | None = None
    began_by: Stamp | None = None
    created_by: Stamp | None = None
    resumed_at: int = 0
    #: Oldest first. They fire before `first_at` does.
    owed: tuple[OwedSpan, ...] = ()
    #: The run count that a backup gave it.
    restored_runs: int = 0
    #: Cancelled after it was done, so that a start with the same schedule begins again.
    released: bool = False
    counted_by: Stamp | None = None
    owner: str = ""
    #: `Instruction.instants` of the command that set `start_at` and `end_at`.
    instants: Bounds | None = None
    #: The clock reading up to which its times have come, as of the last pause or edit.
    wall_reached: int = 0
    #: If not 0, `max_wait` counts from here and not from `created`: it has fired or repeated since.
    waiting_since: int = 0
    #: Of the latest start or modify. See `model.traces`.
    trace: str = ""

    @property
    def planned(self) -> Stamp:
        """Of the command that set the times."""
        return self.planned_by or self.stamp

    @property
    def began(self) -> Stamp:
        """Of the start that fires give as `started_at`. Earlier runs keep their own action."""
        return self.began_by or self.stamp

    @property
    def created(self) -> Stamp:
        """Of the start since which the timer has been live without a break."""
        return self.created_by or self.stamp

    @property
    def counted(self) -> Stamp:
        """Of the start since which runs are counted."""
        return self.counted_by or self.began


def changed_parts(old: Definition, new: Definition) -> tuple[str, ...]:
    moved = old.first_at != new.first_at and old.planned != new.planned
    differences = (
        (moved or old.schedule != new.schedule) and "schedule",
        (old.action != new.action or old.payload != new.payload) and "action",
        old.tags != new.tags and "tags",
        old.notify != new.notify and "notify",
        old.note != new.note and "note",
        old.paused != new.paused and "paused",
        old.owner != new.owner and "owner",
    )
    return tuple([part for part in differences if part])
