"""A command on its way through the scheduler, and the reply that it earns."""

from typing import Any, Literal

from msgspec import Struct

from ..errors import Invalid
from .action import Action
from .commands import Command
from .stamp import Stamp

Status = Literal["applied", "unchanged", "stale", "not_found", "rejected"]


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

    status: Status = "rejected"
    error: Invalid | None = None
    timer: dict[str, Any] | None = None

    @property
    def tag(self) -> str:
        return getattr(self.command, "tag", None) or ""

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
        if self.error:
            reply["error"] = {"field": self.error.field, "message": self.error.message}
        return reply
