"""The base of every input model, and pydantic's errors as a field and a cause."""

import re
from array import array
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StrictStr,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails

from .errors import Invalid

T = TypeVar("T")

#: Annotates a keyword that may come in any letter case.
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)

_TOPIC = re.compile(r"[.a-zA-Z0-9_-]+(#ephemeral)?")

#: Of the JSON that is validated. Each value can cost an error object of about 1 kB.
MAX_VALUES = 5000
MAX_NESTING = 100
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
#: JSON this short that has no array is not too deep, since a level of objects takes five bytes.
SURELY_SHALLOW_BYTES = 5 * (MAX_NESTING - 2)
_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
#: The most faults of one input that are reported.
MAX_FAULTS = 10


def punctuation(text: bytes, marks: bytes) -> bytes:
    """Those of the marks that stand outside the strings of valid JSON, in order."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    kept = unescaped.translate(None, bytes(set(range(256)) - set(marks + b'"')))
    # Dropping two quotes in a row moves nothing in or out, and spares a piece for most strings.
    return b"".join(kept.replace(b'""', b"").split(b'"')[::2])


def check_breadth(text: bytes) -> None:
    """Refuse JSON that would take long to find fault with."""
    if text.count(b",") >= MAX_VALUES and len(punctuation(text, b",")) >= MAX_VALUES:
        raise Invalid("", f"holds more than {MAX_VALUES:,} values")


def check_nesting(text: bytes, levels_above: int = 0) -> None:
    """For a command, or for a part that lies so many levels within one."""
    most = MAX_NESTING - levels_above
    # Where brackets are few, `replace` finds them in half the time of `count`.
    if len(text) - len(text.replace(b"{", b"").replace(b"[", b"")) > most:
        steps = punctuation(text, b"[{]}").translate(_BRACKET_STEPS)
        if max(accumulate(array("b", steps)), default=0) > most:
            raise Invalid("", TOO_DEEP)


def is_topic(name: str) -> bool:
    return len(name) <= 64 and _TOPIC.fullmatch(name) is not None


def _check_topic(name: str) -> str:
    if not is_topic(name):
        raise ValueError("an NSQ name is 1 to 64 letters, digits, dots, underscores or hyphens")
    return name


def _check_table_name(name: str) -> str:
    if not re.fullmatch(r"([A-Za-z_]\w*\.)?[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("should be a table or schema.table, named with letters, digits and _")
    return name


#: The name of a command table. It is safe in SQL without quotes.
TableName = Annotated[StrictStr, AfterValidator(_check_table_name)]

#: The name of an NSQ topic or channel.
Topic = Annotated[
    StrictStr,
    AfterValidator(_check_topic),
    WithJsonSchema({"type": "string", "pattern": f"^{_TOPIC.pattern}$", "maxLength": 64}),
]


class kept_property(cached_property[T]):
    """`cached_property` without its lock, which before Python 3.12 costs more than most values."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value


class Input(BaseModel):
    """Something a user wrote: unknown fields are errors, and errors never quote secrets."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, ignored_types=(kept_property,)
    )


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer the nearest one or all of them."""
    known = sorted(known)
    shown = str(name)[:80]
    if nearest := get_close_matches(shown.lower(), known, n=1):
        return f"unknown {kind} {shown!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {shown!r}; expected one of: {', '.join(known) or '(none)'}"


def explain(error: ValidationError, model: type[BaseModel]) -> Invalid:
    """The most telling of pydantic's complaints about an instance of `model`, with the others."""
    # A misspelt field also shows up as a missing one, and the misspelling is the cause.
    faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    return together([_explain_one(fault, model) for fault in faults[:MAX_FAULTS]])


def together(faults: Iterable[Invalid]) -> Invalid:
    """The first, with the first for each other field as its `others`."""
    by_field: dict[str, Invalid] = {}
    for fault in faults:
        for each in (fault, *fault.others):
            by_field.setdefault(each.field, Invalid(each.field, each.message))
    first, *others = by_field.values()
    return Invalid(first.field, first.message, others[: MAX_FAULTS - 1])


def _explain_one(fault: ErrorDetails, model: type[BaseModel]) -> Invalid:
    path = ".".join(str(step)[:80] for step in fault["loc"])
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        return cause.under(path)
    if isinstance(cause, ValueError):
        return Invalid(path, str(cause))
    if fault["type"] == "extra_forbidden":
        *parents, name = fault["loc"]
        for parent in parents:
            if parent in model.model_fields:
                model = model_in(model.model_fields[str(parent)].annotation) or model
        return Invalid(path, unknown("field", name, field_names(model)))
    if fault["type"] == "missing":
        return Invalid(path, "this field is required")
    message = fault["msg"].replace("Input should", "should", 1)
    return Invalid(path, message.replace("Tuple", "List").replace("tuple", "list"))


def field_names(model: type[BaseModel]) -> list[str]:
    """As users write them."""
    return [field.alias or name for name, field in model.model_fields.items()]


def model_in(annotation: Any) -> type[BaseModel] | None:
    """The model inside an annotation such as `list[Model] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, getattr(annotation, "__args__", ()))), None)
