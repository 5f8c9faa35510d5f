"""One firing of a timer, as an action sees it."""

from hashlib import blake2b

import msgspec
from msgspec import Raw, Struct

from ..errors import Invalid
from ..schedules import format_time
from .traces import trace_headers

_read_object = msgspec.json.Decoder(dict[str, Raw]).decode


class Fire(Struct, omit_defaults=True, gc=False):
    """Times are epoch milliseconds."""

    timer_id: str
    #: The time on the schedule, before jitter.
    due_at: int
    fired_at: int
    #: When the timer's schedule began.
    started_at: int
    #: How many scheduled times have fired, this one included.
    run: int
    #: True if no scheduled time follows.
    completed: bool
    #: The action's `message`, `text` or `base64` as bytes ready to send, or empty.
    payload: bytes
    #: Empty for a scheduled time. It tells apart triggers that share a millisecond.
    trigger: bytes = b""
    backfill: bool = False
    #: What it passes on. See `model.traces`.
    trace: str = ""

    @property
    def id(self) -> str:
        """The same whenever this fire is repeated, so that a receiver can drop the repeat."""
        key = b"%d:%b:%b" % (self.due_at, self.trigger, self.timer_id.encode())
        return blake2b(key, digest_size=16).hexdigest()

    @property
    def manual(self) -> bool:
        """True for a trigger or a backfill."""
        return bool(self.trigger)

    @property
    def traceparent(self) -> str | None:
        return trace_headers(self.trace).get("traceparent")

    @property
    def tracestate(self) -> str | None:
        return trace_headers(self.trace).get("tracestate")

    def body(self, meta_path: str | None) -> bytes:
        """The payload, with the facts of this fire written at `meta_path` if one is given."""
        if meta_path is None:
            return self.payload
        meta = {
            "id": self.timer_id,
            "fire_id": self.id,
            "run": self.run,
            "started_at": format_time(self.started_at),
            "due_at": format_time(self.due_at),
            "fired_at": format_time(self.fired_at),
            "duration_ms": self.fired_at - self.started_at,
            "completed": self.completed,
            "manual": self.manual,
        }
        if self.trace:
            meta |= trace_headers(self.trace)
        return _write_at(self.payload, meta_path.split("."), msgspec.json.encode(meta))


def check_meta_path(meta_path: str, payload_field: str | None, payload: bytes) -> None:
    """Raise `Invalid` unless `Fire.body` can write at this path."""
    if payload_field != "message":
        raise Invalid("meta_path", "needs a JSON object in `message`")
    if "." in meta_path or not payload.startswith(b"{"):
        _write_at(payload, meta_path.split("."), b"0")


def _write_at(document: bytes | Raw, path: list[str], value: bytes) -> bytes:
    """Set one member of a JSON object. The others stay raw, so they keep every digit."""
    key, *rest = path
    members = _members(document, key)
    members[key] = Raw(_write_at(members.get(key, b"{}"), rest, value) if rest else value)
    return msgspec.json.encode(members)


def _members(document: bytes | Raw, key: str) -> dict[str, Raw]:
    try:
        return _read_object(document)
    except msgspec.DecodeError:
        raise Invalid("meta_path", f"there is no JSON object to hold {key!r}") from None
