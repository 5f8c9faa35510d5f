"""From the bytes of a message to requests. A bad command becomes a rejected request."""

from array import array
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from ..errors import Invalid
from ..schedules import is_zero_time, read_schedule
from ..validation import (
    MAX_VALUES,
    check_breadth,
    explain,
    field_names,
    punctuation,
    together,
    unknown,
)
from .action import Action
from .catalog import Catalog
from .commands import COMMANDS, Command, Modify
from .request import Request
from .stamp import NS_PER_MS, Stamp
from .zero_values import is_zero, without_zeros

if TYPE_CHECKING:
    from ..settings import Settings

MAX_COMMAND = 1024 * 1024
MAX_NESTING = 100
#: More than fit in 1 MiB, unless they are junk.
MAX_ARRAY = 50_000

_read_array = msgspec.json.Decoder(list[Raw]).decode
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_read_value = msgspec.json.Decoder().decode
_NULL = Raw(b"null")
_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
#: A level of objects takes five bytes at least.
_SURELY_SHALLOW_BYTES = 5 * MAX_NESTING

_KINDS = {b'"%b"' % kind.encode(): kind for kind in COMMANDS}
_VALIDATORS = {
    kind: model.__pydantic_validator__.validate_python for kind, model in COMMANDS.items()
}
_ALL_FIELDS = {name for model in COMMANDS.values() for name in field_names(model)}
_MAY_HIDE_ZEROS = {"sent_at", "from", "to", "restore"}

_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class Parser:
    def __init__(self, catalog: Catalog, settings: "Settings") -> None:
        self._catalog = catalog
        self._settings = settings

    def parse(self, body: bytes, received_ns: int, source: bytes) -> Iterator[Request]:
        """One request for a command, or one for each in an array. Never raises."""
        received = received_ns // NS_PER_MS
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
        for position, text in enumerate(texts):
            yield self.parse_one(bytes(text), Stamp(received, received_ns, source, position))

    def parse_one(self, text: bytes, stamp: Stamp) -> Request:
        try:
            if len(text) > MAX_COMMAND:
                raise Invalid("", f"a command may be 1 MiB at most; this one has {len(text)} bytes")
            fields = read_fields(text)
            if len(text) > _SURELY_SHALLOW_BYTES or b"[" in text:
                _check_nesting(text)
                if len(fields) > MAX_VALUES:
                    raise Invalid("", f"holds more than {MAX_VALUES:,} fields")
            command, action, payload = self._validate(fields)
        except Invalid as error:
            return Request(text, stamp, _salvage(text), error=error.bare())
        timer_id, sent_at = command.id, command.sent_at
        if timer_id is None:
            timer_id = _derive_id(text, stamp) if command.type == "start" else ""
        if sent_at is not None and sent_at < stamp.order:
            stamp = msgspec.structs.replace(stamp, order=sent_at)
        wants_timer = command.reply_to is not None
        return Request(text, stamp, command, timer_id, action, payload, False, wants_timer)

    def _validate(self, fields: dict[str, Raw]) -> tuple[Command, Action | None, bytes]:
        typed = bytes(fields.pop("type", _NULL))
        kind = _KINDS.get(typed) or _read_kind(typed)
        model = COMMANDS[kind]
        values: dict[str, Any] = {"type": kind}
        action, payload, has_zeros = None, b"", False
        faults: dict[str, Invalid] = {}
        for name, raw in fields.items():
            try:
                if name == "schedule":
                    if raw != _NULL and (kind == "start" or not _is_empty_schedule(raw, kind)):
                        values[name] = read_schedule(bytes(raw))
                elif name == "action":
                    action, payload = self._catalog.split(raw)
                    if action is not None:
                        action.check(payload, self._settings)
                        values[name] = action
                elif name == "ref":
                    values[name] = raw.copy()
                else:
                    value = _read_value(raw) if len(raw) < MAX_VALUES else _read_narrow(raw)
                    values[name] = value
                    has_zeros = has_zeros or not value or name in _MAY_HIDE_ZEROS
            except Invalid as error:
                faults[name] = error.under(name)
            except ValueError as error:
                faults[name] = Invalid(name, str(error))
            except Exception as error:  # A fault in a plug-in must not stop the intake.
                faults[name] = Invalid(name, f"could not be checked: {type(error).__name__}")
        if has_zeros:
            values = _without_zeros(values, model)
        rest: list[Invalid] = []
        try:
            command = _VALIDATORS[kind](values)
            if not faults:
                return command, action, payload
        except ValidationError as error:
            found = explain(error, model)
            # A field that could not be read is missing too, and so the whole may seem empty.
            known = (*faults, "") if faults else ()
            rest = [
                Invalid(each.field, each.message)
                for each in (found, *found.others)
                if each.field not in known
            ]
        raise together([*faults.values(), *rest])


def _read_kind(text: bytes) -> str:
    kind = None
    with suppress(ValueError):
        kind = msgspec.json.decode(text, type=str).strip().lower()
    if kind is None:
        raise Invalid("type", f"give one of: {', '.join(COMMANDS)}")
    if kind not in COMMANDS:
        raise Invalid("type", unknown("command", kind, COMMANDS))
    return kind


def _is_empty_schedule(raw: Raw, kind: str) -> bool:
    given = _read_narrow(raw)
    if not isinstance(given, dict) or not is_zero(given):
        return False
    # On its own, a zero `after` means right away.
    return kind != "modify" or [name for name in given if given[name] is not None] != ["after"]


def _without_zeros(values: dict[str, Any], model: type[Command]) -> dict[str, Any]:
    """One struct may serve for all commands, so the fields of the others are dropped too."""
    meant = {name: values[name] for name in ("id", "tag") if type(values.get(name)) is int}
    if model is Modify:
        # These clear a part. False is meant only where "" shows no sign of a fixed struct.
        clearing: dict[str, object] = {"notify": None, "note": None, "tags": [], "paused": False}
        if any(value == "" or is_zero_time(value) for value in values.values()):
            del clearing["paused"]
        meant |= {name: value for name, value in clearing.items() if values.get(name, ...) == value}
    elif values.get("if_exists") == "update" and values.get("paused") is False:
        meant["paused"] = False
    return without_zeros(values, model, _ALL_FIELDS) | meant


def read_fields(text: bytes) -> dict[str, Raw]:
    try:
        if not text.isascii():
            text.decode()  # Raw JSON is not checked for this, and it is shown to users later.
        return _read_object(text)
    except RecursionError:
        raise Invalid("", _TOO_DEEP) from None
    except UnicodeDecodeError as error:
        raise Invalid("", f"not UTF-8 at byte {error.start}") from None
    except msgspec.DecodeError:
        pass
    try:
        msgspec.json.decode(text, type=Raw)
    except RecursionError:
        raise Invalid("", _TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise Invalid("", f"not valid JSON: {error}") from None
    raise Invalid("", "a command should be a JSON object")


def _read_narrow(raw: Raw) -> Any:
    if len(raw) > MAX_VALUES:
        check_breadth(bytes(raw))
    return _read_value(raw)


def _check_nesting(text: bytes) -> None:
    if text.count(b"{") + text.count(b"[") > MAX_NESTING:
        steps = punctuation(text, b"[{]}").translate(_BRACKET_STEPS)
        if max(accumulate(array("b", steps)), default=0) > MAX_NESTING:
            raise Invalid("", _TOO_DEEP)


class _Sender(msgspec.Struct):
    type: Raw = _NULL
    id: Raw = _NULL
    reply_to: Raw = _NULL
    ref: Raw = _NULL


def _salvage(text: bytes) -> Command:
    """What can be read of a bad command, so that its sender still gets a reply."""
    sender = _Sender()
    with suppress(ValueError, RecursionError):
        sender = msgspec.json.decode(text.decode(), type=_Sender)
    values: dict[str, Any] = {"type": None, "ref": sender.ref}
    for name in ("type", "id", "reply_to"):
        with suppress(ValueError, RecursionError):
            value = _read_narrow(getattr(sender, name))
            attempt = Command.model_validate({"type": "", name: value})
            values[name] = getattr(attempt, name)
    return Command.model_construct(**values)


def _derive_id(text: bytes, stamp: Stamp) -> str:
    key = b"%d:%b:%d:%b" % (stamp.received_ns, stamp.source, stamp.position, text)
    return blake2b(key, digest_size=16).hexdigest()
