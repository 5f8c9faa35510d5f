"""What the areas of the API share: the base of answers, faults and paging."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, TypeVar

import msgspec
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ...errors import Invalid
from ...schedules import EndTime, Time

T = TypeVar("T")

Limit = Annotated[int, Field(ge=1, le=1000, description="The most to return.")]

Cursor = Annotated[str, Field(description="The `cursor` of the page before.")]


def _from_query(time: object) -> object:
    """In a query string, epoch milliseconds are text, and the `+` of an offset becomes a space."""
    if not isinstance(time, str):
        return time
    if time.isdecimal():
        return int(time)
    return re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", time)


# Text comes first, because the OpenAPI document gives a query's parameter its first type.
_FromQuery = BeforeValidator(_from_query, json_schema_input_type=str | int)
Since = Annotated[Time, _FromQuery]
Until = Annotated[EndTime, _FromQuery]

CountToo = Annotated[bool, Field(description="Count the matches of all pages too.")]
COUNT_LIST_FOR_SECONDS = 0.05

NextPage = Annotated[str | None, Field(description="Null on the last page, and only there.")]


class Output(BaseModel):
    """The shape of an answer, for the OpenAPI document. Tests hold the real answers against it."""

    model_config = ConfigDict(extra="forbid")


class Counted(Output):
    """A page has these if they were asked for."""

    count: int = 0
    complete: Annotated[bool, Field(description="If false, counting stopped early.")] = True


class Fault(Output):
    field: Annotated[str, Field(description="The dotted path to the fault, or empty.")]
    message: str
    others: Annotated[list["Fault"], Field(description="More faults of the same input.")] = []


class Error(Output):
    error: Fault


def write_cursor(place: object) -> str | None:
    if place is None:
        return None
    return urlsafe_b64encode(msgspec.msgpack.encode(place)).decode().rstrip("=")


def read_cursor(cursor: str, kind: type[T]) -> T | None:
    try:
        packed = urlsafe_b64decode(cursor + "==")
        return msgspec.msgpack.decode(packed, type=kind) if cursor else None
    except ValueError:
        raise Invalid("cursor", "is not the cursor of a page of this list") from None
