"""W3C Trace Context. A trace is kept as one text: its traceparent, then any tracestate."""

import re

_PARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)
_PARENT_CHARS = 55
_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=[ -+\--<>-~]{1,256}")
#: The standard asks that this much of a tracestate be passed on.
_STATE_MEMBERS, _STATE_CHARS = 32, 512


def read_trace(parent: object, state: object) -> str:
    """Empty if the traceparent is malformed. A malformed tracestate is dropped alone."""
    found = _PARENT.fullmatch(parent.strip(" \t")) if isinstance(parent, str) else None
    if not found or (found[1] == "00" and found[5]):
        return ""
    # A later version begins with the same fields, and is passed on as the one that we know.
    trace = f"00{found[0][2:_PARENT_CHARS]}"
    return trace + _read_state(state) if state and isinstance(state, str) else trace


def _read_state(state: str) -> str:
    parts = state.split(",", _STATE_MEMBERS)[:_STATE_MEMBERS]
    members = [member for part in parts if (member := part.strip(" \t"))]
    if not all(map(_MEMBER.fullmatch, members)):
        return ""
    while len(text := ",".join(members)) > _STATE_CHARS:
        members.pop()
    return text


def trace_headers(trace: str) -> dict[str, str]:
    parts = {"traceparent": trace[:_PARENT_CHARS], "tracestate": trace[_PARENT_CHARS:]}
    return {name: value for name, value in parts.items() if value}


def trace_id(trace: str) -> str:
    return trace[3:35]


def logged_trace(trace: str) -> dict[str, str]:
    """Fields for a line of the log."""
    return {"trace_id": trace_id(trace)} if trace else {}
