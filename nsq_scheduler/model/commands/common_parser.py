"""Makes requests of valid `CommonCommand`s, for a fifth of the work of the pydantic models.

It refuses nothing. Whatever it is unsure of goes to the models, which say what is wrong, and a
test holds the two to the same results.
"""

from typing import TYPE_CHECKING

import msgspec

from ...schedules import Schedule, parse_duration, parse_time, read_schedule
from ...schedules.units import LAST_TIME
from ...validation import SURELY_SHALLOW_BYTES, check_nesting, is_topic
from ..catalog import Catalog
from ..ordering.instruction import Author
from ..ordering.stamp import Stamp
from ..timers.plain import Plain
from .common import NO_REF, CommonCommand
from .request import Request

if TYPE_CHECKING:
    from ...settings import Settings

_read = msgspec.json.Decoder(CommonCommand | list[CommonCommand]).decode
_OPEN_BRACKET = ord("[")


def read_common(body: bytes) -> CommonCommand | list[CommonCommand] | None:
    """None unless it is a common command, or an array of nothing else."""
    try:
        if not body.isascii():
            body.decode()  # msgspec does not check the parts that it leaves raw.
        return _read(body)
    except (ValueError, RecursionError):
        return None


class CommonParser:
    def __init__(self, catalog: Catalog, settings: "Settings") -> None:
        self._split = catalog.split
        self._settings = settings

    def request(
        self, command: CommonCommand, body: bytes, in_array: bool, stamp: Stamp, sender: Author
    ) -> Request | None:
        try:
            request = Request(body, stamp, command, command.id, sender, in_array)
            if command.sent_at is not None:
                request.stamp = stamp.sent_at(parse_time(command.sent_at))
            if command.reply_to is not None:
                request.wants_timer = True
                if not is_topic(command.reply_to):
                    return None
            if command.ref is not NO_REF:
                check_nesting(bytes(command.ref), levels_above=1)
            kind, given, fields = command.type, command.schedule, command.action
            command.schedule = command.action = None  # A batch would keep them for nothing.
            if kind != "start" and kind != "modify":
                return request if given is None and fields is None and not command.tags else None

            if command.tags:
                request.tags = tuple(dict.fromkeys(command.tags))
            if fields is not None:
                action, payload = request.action, request.payload = self._split(fields)
                if action is None:
                    return None
                action.check(payload, self._settings)
                if len(payload) > SURELY_SHALLOW_BYTES or _OPEN_BRACKET in payload:
                    check_nesting(payload, levels_above=2)
            elif kind == "start":
                return None
            if given is None:
                return request if kind == "modify" and (request.action or request.tags) else None

            after = at = None
            if len(given) == 1 and "at" in given:
                at = parse_time(given["at"])
            elif len(given) == 1 and "after" in given:
                after = parse_duration(given["after"])
            else:
                request.schedule = read_schedule(msgspec.json.encode(given))
                after, at = one_shot(request.schedule)
            if kind == "start":
                request.plain = plain_of(request, after, at)
            if request.plain is None and request.schedule is None:
                request.schedule = Schedule(after, at)
            # In a modify, a zero may be a fixed struct's way to leave the schedule alone.
            return None if after == 0 and kind == "modify" else request
        except Exception:
            return None


def one_shot(schedule: Schedule) -> tuple[int | None, int | None]:
    """Its `after` and its `at`, if it has nothing else."""
    after, at = schedule.after, schedule.at
    return (after, at) if schedule == Schedule(after, at) else (None, None)


def plain_of(start: Request, after: int | None, at: int | None) -> Plain | None:
    """For a start that has no option which only a full timer can hold."""
    stamp, action = start.stamp, start.action
    due = at if after is None else stamp.received + after
    if due is None or due > LAST_TIME or action is None or action.has_masks:
        return None
    return Plain(stamp, after, due, action.spec, start.payload, start.tags, start.signature())
