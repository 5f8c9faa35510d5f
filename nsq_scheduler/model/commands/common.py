"""The fields and spellings that most commands keep to, which msgspec reads in one call."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Raw, Struct

from ..ordering.definition import MAX_TAGS
from .fields import MAX_NAME, MAX_REMARK

NO_REF = Raw(b"null")
_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
_Remark = Annotated[str, Meta(max_length=MAX_REMARK)]


class CommonCommand(Struct, forbid_unknown_fields=True, gc=False):
    """It refuses nothing for good: a command that it does not accept goes to `fields`."""

    type: Literal["start", "modify", "cancel", "pause", "resume"]
    id: _Name
    schedule: dict[str, Any] | None = None
    action: dict[str, Raw] | None = None
    tags: Annotated[tuple[_Name, ...], Meta(min_length=1, max_length=MAX_TAGS)] | None = None
    sent_at: int | str | None = None
    reply_to: str | None = None
    ref: Raw = NO_REF
    by: _Remark | None = None
    reason: _Remark | None = None
    traceparent: str | None = None
    tracestate: str | None = None
    if_version: ClassVar[None] = None
