"""A command on its way through the scheduler, and the reply that it earns."""

import sys
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ...errors import Invalid
from ...schedules import Schedule, format_time
from ..action import Action
from ..ordering.instruction import Author, Instruction, Kind
from ..ordering.stamp import Stamp
from ..shapes import Status as Status
from ..shapes import TimerShape
from ..timers.plain import ON_THE_BUS, Plain
from ..traces import read_trace
from .common import CommonCommand
from .fields import Command, Control, Modify, Start
from .instants import instants_in

#: Remembers one array, since those who ask for one command's text go on to ask for the next's.
split_array = lru_cache(maxsize=1)(msgspec.json.Decoder(list[Raw]).decode)


class Request(Struct, gc=False):
    #: The message that it came in, or the command's own part of it. See `text`.
    body: bytes
    stamp: Stamp
    #: For a command that could not be read, only the fields that a reply needs.
    command: Command | CommonCommand
    #: The timer's id, derived if a start gave none. Empty for a command by tag.
    id: str = ""
    #: The way it came in. The command adds `by` and `reason`.
    sender: Author = ON_THE_BUS
    #: Whether `body` is an array, in which the stamp gives the command's position.
    in_array: bool = False
    #: Whether the reply should show the timer.
    wants_timer: bool = False
    #: What a start or modify gives. A tag that is given twice is here once.
    tags: tuple[str, ...] = ()
    action: Action | None = None
    payload: bytes = b""
    #: Set for a start that a plain timer can hold.
    plain: Plain | None = None
    #: Set for a `CommonCommand` that has a schedule and is not plain.
    schedule: Schedule | None = None
    #: From a caller that waits for the answer: it outranks all that is stored.
    direct: bool = False
    #: The reply leaves out a timer whose payload is longer than this.
    max_shown_bytes: int = sys.maxsize
    #: A `keep` start for a time so long ago that its timer may have fired and been purged.
    is_expired: bool = False
    #: In a dry run whose caller may not know secrets: the outcome must not depend on any.
    hides_secrets: bool = False
    #: Only its type and id have been read. It must be parked, and is read when it is applied.
    is_unread: bool = False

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
    def text(self) -> bytes:
        """The command as it was sent."""
        return bytes(split_array(self.body)[self.stamp.position]) if self.in_array else self.body

    @property
    def tag(self) -> str:
        command = self.command
        return (type(command) is Control and command.tag) or ""

    def reject(self, fault: Invalid) -> None:
        self.status, self.error = "rejected", fault.bare()
        self.timer = self.changes = self.times = None

    def author(self) -> Author:
        command, sender = self.command, self.sender
        if not (command.by or command.reason or command.traceparent):
            return sender
        by, reason = command.by or "", command.reason or ""
        trace = self.trace() if command.traceparent else sender.trace
        return Author(sender.via, by, reason, sender.token, trace)

    def signature(self) -> Author | None:
        """The author as a plain timer stores it: None for a bare command from the bus."""
        command = self.command
        is_signed = command.by or command.reason or command.traceparent
        return self.author() if is_signed or self.sender is not ON_THE_BUS else None

    def trace(self) -> str:
        """Its own, or else that of the HTTP request."""
        return read_trace(self.command.traceparent, self.command.tracestate) or self.sender.trace

    def instruction(self, stamp: Stamp, action: Action | None) -> Instruction:
        """For any command but a trigger. `action` is its own, with the secrets unmasked."""
        new = self._instruction(stamp, action)
        if new.author and self.command.type in ("start", "modify"):
            new.trace = new.author.trace
        if (schedule := new.schedule) and (schedule.start_at or schedule.end_at):
            new.instants = instants_in(self.text, schedule)
        return new

    def _instruction(self, stamp: Stamp, action: Action | None) -> Instruction:
        command, author = self.command, self.author()
        if command.type not in ("start", "modify"):
            tag = self.tag
            if command.type == "cancel":
                return Instruction(stamp, "cancel", tag=tag, author=author)
            if command.type == "erase":
                return Instruction(stamp, "erase", tag=tag, author=author)
            paused = command.type == "pause"
            return Instruction(stamp, "modify", paused=paused, tag=tag, author=author)
        spec = action.spec if action else None
        if isinstance(command, CommonCommand):
            kind: Kind = "start" if command.type == "start" else "modify"
            schedule = self.plain.schedule() if self.plain else self.schedule
            tags = self.tags or None
            return Instruction(stamp, kind, spec, self.payload, schedule, tags, author=author)
        assert type(command) is Start or type(command) is Modify
        new = Instruction(
            stamp,
            "start",
            spec,
            self.payload,
            command.schedule,
            command.tags and self.tags,
            command.notify,
            command.note,
            command.paused,
            author=author,
            owner=command.owner,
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
