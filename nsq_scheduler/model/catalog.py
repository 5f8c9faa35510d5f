"""Reads actions of the types that are installed, and keeps each payload apart as bytes."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from ..errors import Invalid
from ..validation import check_breadth, explain, unknown
from .action import PAYLOAD_FIELDS, Action, Failure, Work
from .fire import Fire

_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_read_text = msgspec.json.Decoder(str).decode
_encode = msgspec.json.encode
_NULL = Raw(b"null")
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
        self._cached = lru_cache(maxsize=2048)(self._validate)

    def read(self, spec: str | bytes, stored: bool = True) -> Action:
        """The action for JSON whose payload is blank. Raises `Invalid`.

        Validators find `stored` in their context, and then let pass what only new input may not be.
        """
        return (self._cached if len(spec) <= _LONGEST_CACHED else self._validate)(spec, stored)

    def read_stored(self, spec: str) -> Action:
        """Like `read`, but an action of a type that only other nodes have is no error."""
        try:
            return self.read(spec)
        except Invalid as error:
            if error.field == "type":
                with suppress(ValidationError):
                    return _Foreign.model_validate_json(spec)
            raise

    def split(self, text: bytes | Raw) -> tuple[Action, bytes]:
        """An action as a user wrote it, and its payload. Raises `Invalid`."""
        try:
            fields: dict[str, Any] = _read_object(text)
        except msgspec.DecodeError:
            raise Invalid("", "should be an object") from None
        given = [name for name in PAYLOAD_FIELDS if name in fields]
        if given != ["message"]:
            # Languages with fixed structs send null for the fields that they do not use.
            fields = {name: value for name, value in fields.items() if value != _NULL}
            given = [name for name in given if name in fields]
            if len(given) > 1:
                raise Invalid(given[1], f"give only one of {' and '.join(given)}")
        payload = b""
        if given:
            payload = _payload(given[0], fields[given[0]])
            fields[given[0]] = ""
        spec = _encode(fields)
        if len(spec) > _LONGEST_CACHED:
            check_breadth(spec)
        return self.read(spec, stored=False), payload

    def with_fields(self, action: Action, fields: Mapping[str, Any]) -> Action:
        return self.read(_encode(msgspec.json.decode(action.spec) | fields))

    def _validate(self, spec: str | bytes, stored: bool) -> Action:
        try:
            fields = msgspec.json.decode(spec, type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise Invalid("", str(error)) from None
        kind = fields.get("type")
        if not isinstance(kind, str):
            raise Invalid("type", f"give one of: {', '.join(sorted(self.offered))}")
        model = self.types.get(kind.strip().lower())
        if model is None:
            raise Invalid("type", unknown("action type", kind, self.offered))
        fields = {name: value for name, value in fields.items() if value is not None}
        try:
            return model.model_validate(
                fields | {"type": kind.strip().lower()}, context={"stored": stored}
            )
        except ValidationError as error:
            raise explain(error, model) from None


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
