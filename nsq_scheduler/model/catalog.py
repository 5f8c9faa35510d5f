"""Reads actions of the types that are installed, and keeps each payload apart as bytes."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from ..errors import Invalid
from ..validation import check_breadth, check_nesting, explain, unknown
from .action import PAYLOAD_FIELDS, Action, Failure, Work
from .fire import Fire
from .zero_values import is_zero, without_zeros

_read_object = msgspec.json.Decoder(dict[str, Raw] | None).decode
_read_fields = msgspec.json.Decoder(dict[str, Any]).decode
_read_text = msgspec.json.Decoder(str).decode
_encode = msgspec.json.encode
_NULL, _EMPTY = Raw(b"null"), Raw(b'""')
_LONGEST_CACHED = 2048


class _Foreign(Work, extra="ignore"):
    """An action whose plug-in this node lacks. Its runs wait for a node that has it."""

    async def run(self, fire: Fire, shared: object) -> str:
        raise Failure(f"this node has no {self.type} action")


class Catalog:
    def __init__(self, types: Mapping[str, type[Action]]) -> None:
        self.types = types
        #: The types that a command may give.
        self.offered = {name: kind for name, kind in types.items() if not kind.internal}
        self.work_types = {name: kind for name, kind in types.items() if issubclass(kind, Work)}
        #: One struct may serve for all types, with zeros in the fields of the others.
        self._all_fields = {name for kind in types.values() for name in kind.model_fields}
        self._cached = lru_cache(maxsize=2048)(self._validate)
        self._cached_new = lru_cache(maxsize=2048)(self._validate_new)

    def read(self, spec: str | bytes, stored: bool = True) -> Action:
        """The action for JSON whose payload is blank. Raises `Invalid`.

        Validators find `stored` in their context, and then let pass what only new input may not be.
        """
        return (self._cached if len(spec) <= _LONGEST_CACHED else self._validate)(spec, stored)

    def read_stored(self, spec: str) -> Action | None:
        """None if it cannot be read. Unlike `read`, it takes a type that only other nodes have."""
        try:
            return self.read(spec)
        except Invalid as error:
            if error.field == "type":
                with suppress(ValidationError):
                    return _Foreign.model_validate_json(spec)
            return None

    def split(self, given: bytes | Raw | dict[str, Raw]) -> tuple[Action | None, bytes]:
        """An action as a user wrote it, and its payload. None if it is empty. Raises `Invalid`."""
        try:
            fields: dict[str, Any] | None = (
                given if isinstance(given, dict) else _read_object(given)
            )
        except msgspec.DecodeError:
            raise Invalid("", "should be an object") from None
        if not fields:
            return None, b""
        if "message" in fields and "text" not in fields and "base64" not in fields:
            payload, fields["message"] = bytes(fields["message"]), ""
        else:
            payload = _take_payload(fields)
        spec = _encode(fields)
        try:
            if len(spec) <= _LONGEST_CACHED:
                return self._cached_new(spec), payload
            check_breadth(spec)
            return self._validate_new(spec), payload
        except Invalid as error:
            if error.field == "type" and payload in (b"", b"null") and is_zero(_read_fields(spec)):
                return None, b""
            raise

    def with_fields(self, action: Action, fields: Mapping[str, Any]) -> Action:
        return self.read(_encode(msgspec.json.decode(action.spec) | fields))

    def _validate_new(self, spec: bytes) -> Action:
        check_nesting(spec, levels_above=1)
        return self._validate(spec, stored=False)

    def _validate(self, spec: str | bytes, stored: bool) -> Action:
        try:
            fields = _read_fields(spec)
        except msgspec.DecodeError as error:
            raise Invalid("", str(error)) from None
        kind = fields.get("type")
        if not isinstance(kind, str):
            raise Invalid("type", f"give one of: {', '.join(sorted(self.offered))}")
        fields["type"] = name = kind.strip().lower()
        model = self.types.get(name)
        if model is None:
            raise Invalid("type", unknown("action type", kind, self.offered))
        if None in fields.values():
            known = self._all_fields
            fields = {k: v for k, v in fields.items() if v is not None or k not in known}
        validate: Callable[..., Action] = model.__pydantic_validator__.validate_python
        context = {"stored": stored}
        try:
            return validate(fields, context=context)
        except ValidationError:
            # A zero that is valid, such as a delay, is meant, unless others show a fixed struct.
            blank = {name: "" for name in PAYLOAD_FIELDS if name in fields}
            try:
                fields = without_zeros(fields, model, self._all_fields) | blank
                return validate(fields, context=context)
            except ValidationError as error:
                raise explain(error, model) from None


def _take_payload(fields: dict[str, Any]) -> bytes:
    """Leave a blank in its place."""
    given = [name for name in PAYLOAD_FIELDS if name in fields]
    unused = (_NULL, _EMPTY) if len(given) > 1 else (_NULL,)
    for name in tuple(given):
        if fields[name] == _NULL or (name != "message" and fields[name] in unused):
            del fields[name]
            given.remove(name)
    if len(given) > 1:
        raise Invalid(given[1], f"give only one of {' and '.join(given)}")
    if not given:
        return b""
    payload = _payload(given[0], fields[given[0]])
    fields[given[0]] = ""
    return payload


def _payload(field: str, value: Raw) -> bytes:
    if field == "message":
        return bytes(value)
    try:
        text = _read_text(value)
    except msgspec.DecodeError:
        raise Invalid(field, "should be a string; JSON goes in `message`") from None
    if field == "text":
        return text.encode()
    try:
        # Encoders differ in line breaks, padding and alphabet, and none of that is ambiguous.
        text = "".join(text.split()).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
    except ValueError as error:
        raise Invalid(field, f"is not base64: {error}") from None


def join(spec: str, payload: bytes) -> dict[str, Any]:
    """An action's fields with the payload back in its place: the reverse of `split`."""
    fields: dict[str, Any] = msgspec.json.decode(spec)
    if "message" in fields:
        fields["message"] = Raw(payload)
    elif "text" in fields:
        fields["text"] = payload.decode()
    elif "base64" in fields:
        fields["base64"] = base64.b64encode(payload).decode()
    return fields
