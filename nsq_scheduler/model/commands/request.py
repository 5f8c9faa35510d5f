"""A command on its way through the scheduler, and the reply that it earns."""

import sys
from typing import Any

from msgspec import Struct

from ...errors import Invalid
from ...schedules import format_time
from ..action import Action
from ..ordering.instruction import Author, Instruction
from ..ordering.stamp import Stamp
from ..shapes import Status as Status
from ..shapes import TimerShape
from .fields import Command, Control, Modify, Start


class Request(Struct):
    #: The command as it was sent.
    text: bytes
    stamp: Stamp
    #: For a command that could not be read, only the fields that a reply needs.
    command: Command
    #: The timer's id, derived if a start gave none. Empty for a command by tag.
    id: str = ""
    #: The action of a start or modify, and its payload.
    action: Action | None = None
    payload: bytes = b""
    #: From a caller that waits for the answer: it outranks all that is stored.
    direct: bool = False
    #: Whether the reply should show the timer.
    wants_timer: bool = False
    #: It is left out all the same if its payload is longer than this.
    max_shown_bytes: int = sys.maxsize
    #: The way it came in. The command adds `by` and `reason`.
    sender: Author = Author()

    #: True if it waits in the store. It has no outcome yet, and is answered once it has.
    parked: bool = False
    status: Status = "rejected"
    error: Invalid | None = None
    timer: TimerShape[str, Any] | None = None
    #: The old and new value of each field that an `update` start changed.
    changes: dict[str, tuple[Any, Any]] | None = None
    #: The due times that a backfill fires for.
    times: list[int] | None = None

    @property
    def tag(self) -> str:
        return getattr(self.command, "tag", None) or ""

    def reject(self, fault: Invalid) -> None:
        self.status, self.error = "rejected", fault.bare()
        self.timer = self.changes = self.times = None

    def author(self) -> Author:
        command, sender = self.command, self.sender
        return Author(sender.via, command.by or "", command.reason or "", sender.token)

    def instruction(self, stamp: Stamp, action: Action | None) -> Instruction:
        """For any command but a trigger. `action` is its own, with the secrets unmasked."""
        command = self.command
        author = self.author() if command.by or command.reason else self.sender
        if type(command) is Control:
            tag = command.tag or ""
            if command.type == "cancel":
                return Instruction(stamp, "cancel", tag=tag, author=author)
            paused = command.type == "pause"
            return Instruction(stamp, "modify", paused=paused, tag=tag, author=author)
        assert type(command) is Start or type(command) is Modify
        new = Instruction(
            stamp,
            "start",
            action.spec if action else None,
            self.payload,
            command.schedule,
            command.tags and tuple(dict.fromkeys(command.tags)),
            command.notify,
            command.note,
            command.paused,
            author=author,
        )
        if type(command) is Start:
            if command.if_exists == "keep":
                new.kind = "keep"
            if command.restore:
                new.next_at, new.runs = _restored_time(command, stamp), command.restore.runs
        else:
            given, new.kind = command.model_fields_set, "modify"
            new.notify = new.notify or ("" if "notify" in given else None)
            new.note = new.note or ("" if "note" in given else None)
        return new

    def reply(self) -> dict[str, Any]:
        """Encode it with msgspec: payloads and `ref` are raw JSON."""
        command = self.command
        reply = {
            "type": command.type,
            "id": self.id or command.id,
            "ref": command.ref,
            "status": self.status,
            "timer": self.timer,
        }
        if self.tag:
            reply["tag"] = self.tag
        if self.changes is not None:
            reply["changes"] = self.changes
        if self.times is not None:
            reply["times"] = list(map(format_time, self.times))
        if self.error:
            reply["error"] = self.error.shown()
        return reply


def _restored_time(start: Start, stamp: Stamp) -> int | None:
    """The backup's next time, unless someone has edited the schedule beside it."""
    assert start.restore
    schedule, time = start.schedule, start.restore.next_at
    if time is None or schedule.after is not None:
        return time
    if not schedule.repeats:
        return schedule.first_time(stamp.received)
    if schedule.next_time(time - 1, time) == time:
        return time
    return schedule.next_time(min(time, stamp.received) - 1, time)
