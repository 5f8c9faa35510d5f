"""What the scheduler answers."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from ..errors import Invalid

State = Literal["scheduled", "paused", "done", "failed", "cancelled"]


class Timer(Struct, frozen=True):
    id: str
    state: State
    schedule: dict[str, Any] | None
    description: str | None
    _action: dict[str, Raw] | None = msgspec.field(name="action")
    tags: list[str]
    notify: str | None
    note: str | None
    next_at: datetime | None
    runs: int
    missed: int
    last_fired_at: datetime | None
    error: str | None
    created_at: datetime | None
    updated_at: datetime | None
    version: str | None

    @property
    def action(self) -> dict[str, Any]:
        """Its `message` stays raw JSON, so that sending the action back changes no digit."""
        return {
            name: value.copy() if name == "message" else msgspec.json.decode(value)
            for name, value in (self._action or {}).items()
        }

    @property
    def message(self) -> Any:
        """The action's `message` as Python values, or None."""
        return msgspec.json.decode((self._action or {}).get("message", b"null"))


class Fault(Struct, frozen=True):
    field: str | None
    message: str

    def as_error(self) -> Invalid:
        return Invalid(self.field or "", self.message)


class Reply(Struct, frozen=True):
    type: str | None
    id: str | None
    #: "sent" if nsqd has the command and the client did not wait for the scheduler.
    status: Literal[
        "sent", "applied", "unchanged", "stale", "not_found", "conflict", "expired", "rejected"
    ]
    timer: Timer | None = None
    error: Fault | None = None


class Rejected(Invalid):
    """The first command that the scheduler refused. The rest of its batch has been applied."""

    def __init__(self, fault: Fault, replies: list[Reply]) -> None:
        super().__init__(fault.field or "", fault.message)
        self.replies = replies
