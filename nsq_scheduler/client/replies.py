"""What the scheduler answers."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from ..errors import Invalid
from ..model.shapes import State as State
from ..model.shapes import Status, TimerShape


class Timer(TimerShape[datetime, Raw], frozen=True):
    @property
    def action(self) -> dict[str, Any]:
        """Its `message` stays raw JSON, so that sending the action back changes no digit."""
        return {
            name: value.copy() if name == "message" else msgspec.json.decode(value)
            for name, value in (self.action_fields or {}).items()
        }

    @property
    def message(self) -> Any:
        """The action's `message` as Python values, or None."""
        return msgspec.json.decode((self.action_fields or {}).get("message", b"null"))


class Fault(Struct, frozen=True):
    field: str | None
    message: str

    def as_error(self) -> Invalid:
        return Invalid(self.field or "", self.message)


class Reply(Struct, frozen=True):
    type: str | None
    id: str | None
    #: "sent" if nsqd or a table has the command, and the client did not wait for the scheduler.
    status: Status | Literal["sent"]
    timer: Timer | None = None
    error: Fault | None = None
    #: The due times that a backfill fires for.
    times: list[datetime] = []


def sent(commands: list[dict[str, Any]]) -> list[Reply]:
    return [Reply(c["type"], str(c["id"]) if "id" in c else None, "sent") for c in commands]


class Rejected(Invalid):
    """The first command that the scheduler refused. The rest of its batch has been applied."""

    def __init__(self, fault: Fault, replies: list[Reply]) -> None:
        super().__init__(fault.field or "", fault.message)
        self.replies = replies
