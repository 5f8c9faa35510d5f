"""What has happened to a timer. Stored: see `record`. Times are epoch milliseconds."""

from typing import Literal

from msgspec import Struct

from ..ordering.instruction import Author

Verb = Literal["started", "modified", "paused", "resumed", "cancelled", "triggered"]
Why = Literal["outage", "overlap", "grace"]


class Commanded(Struct, array_like=True, gc=False):
    at: int
    kind: Verb
    author: Author = Author()
    changed: tuple[str, ...] = ()
    tag: str = ""


class Fired(Struct, tag=0, array_like=True, omit_defaults=True, gc=False):
    at: int
    due_at: int
    #: False for a message that was published, which leaves no run.
    has_run: bool = False
    #: As in `Fire`.
    trigger: bytes = b""
    trace_id: str = ""


class Missed(Struct, tag=1, array_like=True, gc=False):
    at: int
    #: The span that holds the times.
    since: int
    until: int
    count: int
    why: Why


class History(Struct, array_like=True, gc=False):
    """The latest entries, in the order of writing. The store moves older ones to its own table."""

    commands: list[Commanded] = []
    fires: list[Fired | Missed] = []
    #: How many entries have been moved.
    commands_filed: int = 0
    fires_filed: int = 0
