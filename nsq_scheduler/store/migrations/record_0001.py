"""Turns the records of revision 0001 into format 1.

It imports nothing from the model, so that it goes on writing that format when the model moves on.
The old records are maps without their default values; the new ones are arrays.
"""

from typing import Any

from msgspec import msgpack

Old = dict[str, Any]

_FORMAT = b"\x01"
_SCHEDULE = {
    **dict.fromkeys(("after", "at", "every", "cron")),
    "timezone": "UTC",
    **dict.fromkeys(("start_at", "end_at", "max_runs")),
    "jitter": 0,
    "misfire": "once",
    "grace": 60_000,
    "short_months": None,
    "calendar": "",
}
_DEFINITION: Old = {
    **dict.fromkeys(("stamp", "schedule", "action", "payload", "first_at"), ...),
    "tags": [],
    "notify": "",
    "note": "",
    "paused": False,
    "ending": None,
    "ended_at": 0,
    **dict.fromkeys(("planned_by", "began_by", "created_by")),
    "resumed_at": 0,
    "owed": [],
    "restored_runs": 0,
    "released": False,
}
_INSTRUCTION = {
    "stamp": ...,
    "kind": ...,
    "action": None,
    "payload": b"",
    **dict.fromkeys(("schedule", "tags", "notify", "note", "paused", "next_at")),
    "runs": 0,
    "tag": "",
    "ran_out": None,
    "author": None,
}
_PROGRESS = {
    "next_at": None,
    "runs": 0,
    "last_due": 0,
    "last_fired_at": None,
    "missed": 0,
    "passed": 0,
    "held_until": 0,
    "error": "",
}
_WORKLOAD = {
    "busy": False,
    "generation": 0,
    "last_success_at": 0,
    "failures": 0,
    "has_failed_runs": False,
}
#: A timer with any of these has heard more than one plain start.
_SIGNS_OF_COMMANDS = {"edits", "held_edits", "standby", "cancel", "switch", "since", "missed"}
#: An author of whom nothing is known.
_NOBODY = [""]


def convert(record: bytes, has_failed_runs: bool = False, fired_at: int | None = None) -> bytes:
    """A timer. One that cannot be read is returned as it is, and still cannot be."""
    try:
        old = msgpack.decode(record)
        if fired_at:
            _add_last_fire(old, fired_at)
        definition = _definition(old) if "start" in old else None
        fires = [[0, at, due, False, trigger] for due, at, trigger in old.get("published", ())]
        parts = (
            definition and _array(_DEFINITION, definition),
            _array(_PROGRESS, old),
            [[], fires] if fires else [],
            _array(_WORKLOAD, old | {"has_failed_runs": has_failed_runs}),
            _journal(old, definition),
            _triggers(old),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return record
    return _FORMAT + msgpack.encode(parts)


def convert_orders(tag: str, record: bytes) -> bytes:
    """The commands for a tag. As with `convert`, damage is left as it is."""
    try:
        old = msgpack.decode(record)
        orders = []
        if "cancel" in old:
            orders.append({"stamp": old["cancel"], "kind": "cancel"})
        if "ended_pause" in old:
            orders.append({"stamp": old["ended_pause"], "kind": "modify", "paused": True})
        if "switch" in old:
            orders.append(old["switch"] | {"kind": "modify"})
        orders.sort(key=lambda order: order["stamp"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return record
    new = [_array(_INSTRUCTION, order | {"tag": tag, "author": _NOBODY}) for order in orders]
    return _FORMAT + msgpack.encode(new)


def _add_last_fire(old: Old, at: int) -> None:
    """For a record from before the fire that ended its timer."""
    due = old.pop("next_at")
    old.pop("error", None)
    old |= {"runs": old.get("runs", 0) + 1, "last_due": due, "last_fired_at": at}
    old |= {"ending": "done", "ended_at": at}
    old["published"] = [*old.get("published", ()), (due, at, b"")]


def _definition(old: Old) -> Old:
    start, edits = old["start"], old.get("edits", {})
    new = _start(start) | {name: old[name] for name in ("ending", "ended_at") if name in old}
    for edit in map(_edit, edits.items()):
        new |= edit | {"stamp": start["stamp"]}
    schedule = edits.get("schedule", start)["schedule"]
    repeats = "every" in schedule or "cron" in schedule
    new["first_at"] = old.get("next_at", None if repeats else old.get("last_due"))
    new["paused"] = (old.get("switch") or start).get("paused", False)
    new["planned_by"] = edits["schedule"]["stamp"] if "schedule" in edits else None
    new["began_by"] = new["created_by"] = old.get("since")
    new["released"] = old.get("ending") == "done" and old.get("cancel", []) > start["stamp"]
    if "ending" not in old and "triggers" in old:
        # A trigger fires only if it is newer than the timer, and these were accepted.
        order, *rest = old["triggers"][0]
        new["created_by"] = min(old.get("since", start["stamp"]), [order - 1, *rest])
    return new


def _journal(old: Old, definition: Old | None) -> list[Any] | None:
    """All that the timer has heard counts as folded into its definition."""
    start = old.get("start", {})
    if start and not (old.keys() & _SIGNS_OF_COMMANDS or start.keys() & {"next_at", "runs"}):
        return None
    edits = old.get("edits", {}) | old.get("held_edits", {})
    folded = {part: _edit((part, edit)) | {"kind": "modify"} for part, edit in edits.items()}
    if "switch" in old:
        folded["paused"] = old["switch"] | {"kind": "modify", "tag": ""}
    if "cancel" in old:
        folded["cancel"] = {"stamp": old["cancel"], "kind": "cancel"}
    if "standby" in old:
        folded["keep"] = _start(old["standby"]) | {"kind": "keep"}
    stamps: list[Any] = [each["stamp"] for each in (start, *folded.values()) if each]
    newest = max([*stamps, old.get("floor", [])]) or None
    newer = {
        n: _array(_INSTRUCTION, f) for n, f in folded.items() if f["stamp"] > start.get("stamp", [])
    }
    # A blank action stands for the definition's own.
    base = definition and _array(_DEFINITION, definition | {"action": "", "payload": b""})
    return [[], 1, -(-newest[1] // 1_000_000) if newest else 0, base, newest, newer]


def _triggers(old: Old) -> list[Any] | None:
    if not old.keys() & {"triggers", "triggered", "trigger_floor"}:
        return None
    accepted = "start" in old and "ending" not in old
    waiting = [
        [stamp, [-(-stamp[1] // 1_000_000)] if accepted else None, _NOBODY]
        for stamp in old.get("triggers", ())
    ]
    return [waiting, old.get("triggered", []), old.get("trigger_floor")]


def _start(start: Old) -> Old:
    return {"payload": b"", **start, "schedule": _array(_SCHEDULE, start["schedule"])}


def _edit(item: tuple[str, Old]) -> Old:
    part, edit = item
    value = _array(_SCHEDULE, edit["schedule"]) if part == "schedule" else edit.get("value", "")
    payload = {"payload": edit.get("payload", b"")} if part == "action" else {}
    return {"stamp": edit["stamp"], part: value, **payload}


def _array(defaults: Old, values: Old) -> list[Any]:
    """The values in the order of `defaults`, without those at the end that are the default."""
    array = [values.get(name, default) for name, default in defaults.items()]
    for default in reversed(defaults.values()):
        if array[-1] != default:
            break
        array.pop()
    return array
