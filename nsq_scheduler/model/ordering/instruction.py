"""A command in the form that a timer applies and remembers. Stored: see `record`."""

from typing import Literal

from msgspec import Struct

from ...schedules import Schedule
from .stamp import Stamp

#: `keep` is a start that leaves a live timer alone. A pause or resume is a `modify` of `paused`.
#: `done` and `failed` are not commands: they record when a schedule ran out.
Kind = Literal["start", "keep", "modify", "cancel", "erase", "done", "failed"]
#: What a modify can set. The payload goes with the action.
PARTS = ("schedule", "action", "tags", "notify", "note", "paused", "owner", "trace")
#: A `start_at` and an `end_at`.
Bounds = tuple[int | None, int | None]


class Author(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Who gave a command, and why."""

    #: `bus`, `table`, `http` or `task`.
    via: str = "bus"
    by: str = ""
    reason: str = ""
    #: The name of the API token.
    token: str = ""
    #: See `model.traces`.
    trace: str = ""


class Instruction(Struct, array_like=True, gc=False):
    """A part that is None was not given."""

    stamp: Stamp
    kind: Kind
    #: JSON, with a blank in place of the payload.
    action: str | None = None
    payload: bytes = b""
    schedule: Schedule | None = None
    tags: tuple[str, ...] | None = None
    notify: str | None = None
    note: str | None = None
    paused: bool | None = None
    #: Progress restored from an export.
    next_at: int | None = None
    runs: int = 0
    #: If given, it acts only on a timer that has this tag.
    tag: str = ""
    #: For `done` and `failed`: the stamp that set the schedule, and when that ran out.
    ran_out: tuple[Stamp, int] | None = None
    #: None once the history has an entry for it.
    author: Author | None = None
    owner: str | None = None
    #: Those of the schedule's bounds that were written as instants and not as local times.
    instants: Bounds | None = None
    #: With `max_wait`: the last time that had fired when the command arrived.
    last_due: int = 0
    trace: str | None = None
