"""The commands as users write them. Every door validates with these models."""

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

from ..errors import Invalid
from ..schedules import Schedule, Time
from ..validation import AnyCase, Input, Topic
from .action import Action

MAX_NAME = 200
MAX_TAGS = 32

#: An id or a tag. An integer means its digits.
Name = Annotated[
    StrictStr,
    Field(min_length=1, max_length=MAX_NAME),
    BeforeValidator(lambda name: str(name) if type(name) is int else name),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_NAME}),
]


class Command(Input):
    type: str
    id: Name | None = None
    sent_at: Time | None = None
    reply_to: Topic | None = None
    ref: Any = None


class Restore(Input):
    """The progress that an export carries."""

    next_at: Time | None = None
    runs: Annotated[StrictInt, Field(ge=0, lt=2**53)] = 0


class Start(Command):
    """Defines a timer whole."""

    type: Literal["start"]
    schedule: Schedule
    action: Action
    tags: Annotated[tuple[Name, ...], Field(max_length=MAX_TAGS)] | None = None
    paused: StrictBool | None = None
    if_exists: Annotated[Literal["replace", "keep"] | None, AnyCase] = None
    notify: Topic | None = None
    restore: Restore | None = None


class Modify(Command):
    """Replaces the parts given. A `notify` of null removes it."""

    type: Literal["modify"]
    id: Name
    schedule: Schedule | None = None
    action: Action | None = None
    notify: Topic | None = None

    @model_validator(mode="after")
    def _needs_a_part(self) -> Self:
        if not (self.schedule or self.action or "notify" in self.model_fields_set):
            raise Invalid("", "a modify needs a schedule, an action or notify")
        return self


class Control(Command):
    """Cancels, pauses or resumes one timer, or all with a tag."""

    type: Literal["cancel", "pause", "resume"]
    tag: Name | None = None

    @model_validator(mode="after")
    def _needs_one_subject(self) -> Self:
        if (self.id is None) == (self.tag is None):
            raise Invalid("id", "give either an id or a tag")
        return self


class Trigger(Command):
    """Fires a timer once now, and leaves its schedule alone."""

    type: Literal["trigger"]
    id: Name


COMMANDS: dict[str, type[Command]] = {
    "start": Start,
    "modify": Modify,
    "cancel": Control,
    "pause": Control,
    "resume": Control,
    "trigger": Trigger,
}
