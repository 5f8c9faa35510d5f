"""A timer as users see it. The daemon fills it, OpenAPI describes it and the client reads it.

The command line imports this, so it imports nothing else of ours.
"""

from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct, field

State = Literal["scheduled", "paused", "done", "failed", "cancelled"]
Status = Literal["applied", "unchanged", "stale", "not_found", "conflict", "expired", "rejected"]
RunStateName = Literal[
    "waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled", "dismissed"
]

#: Text in the daemon, and a datetime for those who read it.
When = TypeVar("When")
#: A field of the action.
Value = TypeVar("Value")


class TimerShape(Struct, Generic[When, Value], frozen=True, gc=False):
    id: str
    state: State
    schedule: dict[str, Any] | None
    description: str | None
    action_fields: dict[str, Value] | None = field(name="action")
    tags: list[str]
    notify: str | None
    note: str | None
    next_at: When | None
    runs: int
    missed: int
    last_fired_at: When | None
    error: str | None
    created_at: When | None
    updated_at: When | None
    version: str | None
    released: bool = False
    #: Whether `next_at` is on the same day as `last_fired_at`, in the schedule's zone.
    again_same_day: bool = False
    owner: str | None = None
    #: Whether it is a one-shot that is done without having run, because of `misfire: skip`.
    dropped: bool = False
