"""The commands as users write them. These models say what is valid, from any source."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    WithJsonSchema,
    model_validator,
)

from ...errors import Invalid
from ...schedules import Schedule, Time
from ...validation import AnyCase, Input, Topic
from ..action import Action
from ..ordering.definition import MAX_TAGS

MAX_NAME = 200
MAX_REMARK = 200
MAX_NOTE = 1000
#: As `if_version`: there is no timer with this id, not even a finished one.
NO_VERSION = "none"

#: An id or a tag. An integer means its digits.
Name = Annotated[
    StrictStr,
    Field(min_length=1, max_length=MAX_NAME),
    BeforeValidator(lambda name: str(name) if type(name) is int else name),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_NAME}),
]
Remark = Annotated[StrictStr, Field(max_length=MAX_REMARK)]
Note = Annotated[StrictStr, Field(max_length=MAX_NOTE)]
Tags = Annotated[tuple[Name, ...], Field(max_length=MAX_TAGS)]
#: One that is malformed is dropped, and the command applies.
TracePart = Annotated[Any, WithJsonSchema({"description": "W3C Trace Context."})]


class Command(Input):
    type: str
    id: Name | None = None
    sent_at: Time | None = None
    reply_to: Topic | None = None
    ref: Any = None
    by: Remark | None = None
    reason: Remark | None = None
    if_version: Remark | None = None
    traceparent: TracePart = None
    tracestate: TracePart = None


class Restore(Input):
    """The progress that an export carries."""

    next_at: Time | None = None
    runs: Annotated[StrictInt, Field(ge=0, lt=2**53)] = 0


class Start(Command):
    """Defines a timer whole."""

    type: Literal["start"]
    schedule: Schedule
    action: Action
    tags: Tags | None = None
    paused: StrictBool | None = None
    if_exists: Annotated[Literal["replace", "keep", "update"] | None, AnyCase] = None
    notify: Topic | None = None
    note: Note | None = None
    restore: Restore | None = None
    #: Who declares the timer. With `adopt`, even if it has another owner.
    owner: Name | None = None
    adopt: StrictBool | None = None


class Modify(Command):
    """Replaces the parts given. A `notify` or `note` of null removes it."""

    type: Literal["modify"]
    id: Name
    schedule: Schedule | None = None
    action: Action | None = None
    tags: Tags | None = None
    paused: StrictBool | None = None
    notify: Topic | None = None
    note: Note | None = None
    owner: Name | None = None
    adopt: StrictBool | None = None

    @model_validator(mode="after")
    def _needs_a_part(self) -> Self:
        parts = (self.schedule, self.action, self.tags, self.paused, self.owner)
        if parts == (None,) * 5 and self.model_fields_set.isdisjoint(("notify", "note")):
            raise Invalid("", "a modify needs a schedule, an action, tags, paused, notify or note")
        return self


class Control(Command):
    """Cancels, erases, pauses or resumes one timer, or all with a tag."""

    type: Literal["cancel", "erase", "pause", "resume"]
    tag: Name | None = None

    @model_validator(mode="after")
    def _needs_one_subject(self) -> Self:
        if (self.id is None) == (self.tag is None):
            raise Invalid("id", "give either an id or a tag")
        if self.tag and self.if_version:
            raise Invalid("if_version", "goes with an id; a tag has no version")
        return self


class Trigger(Command):
    """Fires a timer once now, or once for each of its times in a span. The schedule goes on."""

    type: Literal["trigger"]
    id: Name
    since: Annotated[Time | None, Field(alias="from")] = None
    until: Annotated[Time | None, Field(alias="to")] = None
    #: Any text. A trigger that is sent again with the same key does not fire again.
    key: Remark | None = None

    @model_validator(mode="after")
    def _span_is_whole(self) -> Self:
        if (self.since is None) != (self.until is None):
            raise Invalid("from" if self.since is None else "to", "a backfill needs from and to")
        if (self.until or 0) < (self.since or 0):
            raise Invalid("to", "is before from")
        return self


COMMANDS: dict[str, type[Command]] = {
    "start": Start,
    "modify": Modify,
    "cancel": Control,
    "pause": Control,
    "resume": Control,
    "trigger": Trigger,
    "erase": Control,
}
