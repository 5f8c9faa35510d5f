"""From the bytes of a message to requests. A bad command becomes a rejected request."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from ...bugs import report_bug
from ...errors import Invalid
from ...schedules import read_schedule
from ...validation import (
    MAX_VALUES,
    TOO_DEEP,
    check_breadth,
    check_nesting,
    explain,
    together,
    unknown,
)
from ..action import Action
from ..catalog import Catalog
from ..ordering.instruction import Author
from ..ordering.stamp import NS_PER_MS, Stamp
from ..timers.plain import ON_THE_BUS
from .common import CommonCommand
from .common_parser import CommonParser, one_shot, plain_of, read_common
from .fields import COMMANDS, Command, Start
from .request import Request, split_array
from .zero_values import command_without_zeros, is_empty_schedule

if TYPE_CHECKING:
    from ...settings import Settings

MAX_COMMAND = 1024 * 1024
#: More than fit in 1 MiB, unless they are junk.
MAX_ARRAY = 50_000

_read_array = msgspec.json.Decoder(list[Raw]).decode
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_read_text = msgspec.json.Decoder(str).decode
_read_value = msgspec.json.Decoder().decode
_NULL = Raw(b"null")

_VALIDATORS = {
    kind: model.__pydantic_validator__.validate_python for kind, model in COMMANDS.items()
}

#: A start with any other field makes a full timer.
_PLAIN_FIELDS = {*CommonCommand.__struct_fields__, "paused"}


class Parser:
    def __init__(self, catalog: Catalog, settings: "Settings") -> None:
        self._catalog = catalog
        self._settings = settings
        self._common = CommonParser(catalog, settings).request

    def parse(
        self,
        body: bytes,
        received_ns: int,
        source: bytes,
        sender: Author = ON_THE_BUS,
        seconds: float = inf,
    ) -> Iterator[Request]:
        """One request for a command, or one for each in an array. Never raises.

        Once an array has taken `seconds` to read, its further starts and modifies are left unread.
        """
        received = received_ns // NS_PER_MS
        common = read_common(body) if len(body) <= MAX_COMMAND else None
        if isinstance(common, CommonCommand):
            stamp = Stamp(received, received_ns, source, 0)
            request = self._common(common, body, False, stamp, sender)
            yield request or self._by_models(body, stamp, sender)
            return
        for position, command in enumerate(common or ()):
            stamp, began_at = Stamp(received, received_ns, source, position), monotonic()
            request = self._common(command, body, True, stamp, sender) if seconds >= 0 else None
            if not request:
                read = self._unread if seconds < 0 else self._by_models
                request = read(bytes(split_array(body)[position]), stamp, sender)
            seconds -= monotonic() - began_at
            yield request
        if common:
            return
        body = body.removeprefix(BOM_UTF8)
        texts: list[Raw] | list[bytes] = [body]
        if body.lstrip()[:1] == b"[":
            # An array that does not split is refused below, whole and with the cause.
            with suppress(msgspec.DecodeError, RecursionError):
                texts = _read_array(body)
        if len(texts) > MAX_ARRAY:
            error = Invalid("", f"an array may hold {MAX_ARRAY:,} commands at most")
            yield Request(body, Stamp(received, received_ns, source, 0), _salvage(b""), error=error)
            return
        for position, text in enumerate(map(bytes, texts)):
            read, began_at = self._unread if seconds < 0 else self.parse_one, monotonic()
            request = read(text, Stamp(received, received_ns, source, position), sender)
            seconds -= monotonic() - began_at
            yield request

    def parse_one(self, text: bytes, stamp: Stamp, sender: Author = ON_THE_BUS) -> Request:
        common = read_common(text) if len(text) <= MAX_COMMAND else None
        request = type(common) is CommonCommand and self._common(common, text, False, stamp, sender)
        return request or self._by_models(text, stamp, sender)

    def _unread(self, text: bytes, stamp: Stamp, sender: Author) -> Request:
        command = _salvage(text)
        kind = (command.type or "").strip().lower()
        timer_id = command.id or (_derive_id(text, stamp) if kind == "start" else "")
        if kind not in ("start", "modify") or not timer_id or len(text) > MAX_COMMAND:
            return self.parse_one(text, stamp, sender)
        return Request(text, stamp, command, timer_id, sender, is_unread=True)

    def _by_models(self, text: bytes, stamp: Stamp, sender: Author) -> Request:
        try:
            return self._request(text, stamp, sender)
        except Invalid as error:
            return Request(text, stamp, _salvage(text), error=error.bare())
        except Exception as error:
            return Request(text, stamp, _salvage(text), error=report_bug(error, "Parser"))

    def _request(self, text: bytes, stamp: Stamp, sender: Author) -> Request:
        command, action, payload = self._validate(*_take_apart(text))
        timer_id = command.id
        if timer_id is None:
            timer_id = _derive_id(text, stamp) if command.type == "start" else ""
        tags = tuple(dict.fromkeys(getattr(command, "tags", None) or ()))
        stamp, wants_timer = stamp.sent_at(command.sent_at), command.reply_to is not None
        request = Request(
            text, stamp, command, timer_id, sender, False, wants_timer, tags, action, payload
        )
        if type(command) is not Start:
            return request
        if command.model_fields_set <= _PLAIN_FIELDS and not command.paused:
            request.plain = plain_of(request, *one_shot(command.schedule))
        elif command.if_exists == "keep" and command.schedule.at:
            due = command.schedule.first_time(stamp.received) or command.schedule.at
            request.is_expired = due < stamp.received - self._settings.keep_finished
        return request

    def _validate(
        self, values: dict[str, Any], schedule: Raw, given_action: Raw | None
    ) -> tuple[Command, Action | None, bytes]:
        kind, action, payload = values["type"], None, b""
        faults: dict[str, Invalid] = {}
        try:
            if schedule != _NULL and (
                kind == "start" or not is_empty_schedule(_read_narrow(schedule), kind)
            ):
                values["schedule"] = read_schedule(bytes(schedule))
        except Exception as error:
            faults["schedule"] = _fault_in("schedule", error)
        try:
            if given_action is not None:
                action, payload = self._catalog.split(given_action)
            if action is not None:
                action.check(payload, self._settings)
                values["action"] = action
        except Exception as error:  # A fault in a plug-in must not stop the intake.
            faults["action"] = _fault_in("action", error)
        rest: list[Invalid] = []
        try:
            command = _VALIDATORS[kind](values)
            if not faults:
                return command, action, payload
        except ValidationError as error:
            found = explain(error, COMMANDS[kind])
            # A field that could not be read is missing too, and so the whole may seem empty.
            known = (*faults, "") if faults else ()
            rest = [
                Invalid(each.field, each.message)
                for each in (found, *found.others)
                if each.field not in known
            ]
        raise together([*faults.values(), *rest])


def _fault_in(field: str, error: Exception) -> Invalid:
    if isinstance(error, Invalid):
        return error.under(field)
    if isinstance(error, ValueError):
        return Invalid(field, str(error))
    return Invalid(field, f"could not be checked: {type(error).__name__}")


def _take_apart(text: bytes) -> tuple[dict[str, Any], Raw, Raw | None]:
    """A command's simple values, its schedule and its action. Only `type` has been checked."""
    if len(text) > MAX_COMMAND:
        raise Invalid("", f"a command may be 1 MiB at most; this one has {len(text)} bytes")
    fields = read_fields(text)
    check_nesting(text)
    if len(fields) > MAX_VALUES:
        raise Invalid("", f"holds more than {MAX_VALUES:,} fields")
    kind = _read_kind(fields.pop("type", _NULL))
    schedule, action = fields.pop("schedule", _NULL), fields.pop("action", None)
    ref = fields.pop("ref", None)
    values: dict[str, Any] = {"type": kind}
    for name, raw in fields.items():
        try:
            values[name] = _read_narrow(raw)
        except ValueError as error:
            raise _fault_in(name, error) from None
    values = command_without_zeros(values, COMMANDS[kind])
    if ref is not None:
        values["ref"] = ref.copy()
    return values, schedule, action


def _read_kind(text: Raw) -> str:
    try:
        kind = _read_text(text).strip().lower()
    except ValueError:
        raise Invalid("type", f"give one of: {', '.join(COMMANDS)}") from None
    if kind not in COMMANDS:
        raise Invalid("type", unknown("command", kind, COMMANDS))
    return kind


def read_fields(text: bytes) -> dict[str, Raw]:
    try:
        if not text.isascii():
            text.decode()  # Raw JSON is not checked for this, and it is shown to users later.
        return _read_object(text)
    except RecursionError:
        raise Invalid("", TOO_DEEP) from None
    except UnicodeDecodeError as error:
        raise Invalid("", f"not UTF-8 at byte {error.start}") from None
    except msgspec.DecodeError:
        pass
    try:
        msgspec.json.decode(text, type=Raw)
    except RecursionError:
        raise Invalid("", TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise Invalid("", f"not valid JSON: {error}") from None
    raise Invalid("", "a command should be a JSON object")


def _read_narrow(raw: Raw) -> Any:
    if len(raw) > MAX_VALUES:
        check_breadth(bytes(raw))
    return _read_value(raw)


class _Sender(msgspec.Struct):
    type: Raw = _NULL
    id: Raw = _NULL
    reply_to: Raw = _NULL
    ref: Raw = _NULL
    traceparent: Raw = _NULL


def _salvage(text: bytes) -> Command:
    """What can be read of a bad command, so that its sender still gets a reply."""
    sender = _Sender()
    with suppress(ValueError, RecursionError):
        sender = msgspec.json.decode(text.decode(), type=_Sender)
    values: dict[str, Any] = {"type": None, "ref": sender.ref}
    for name in ("type", "id", "reply_to", "traceparent"):
        with suppress(ValueError, RecursionError):
            value = _read_narrow(getattr(sender, name))
            attempt = Command.model_validate({"type": "", name: value})
            values[name] = getattr(attempt, name)
    return Command.model_construct(**values)


def _derive_id(text: bytes, stamp: Stamp) -> str:
    key = b"%d:%b:%d:%b" % (stamp.received_ns, stamp.source, stamp.position, text)
    return blake2b(key, digest_size=16).hexdigest()
