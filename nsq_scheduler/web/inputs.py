"""The query strings and bodies that are not commands."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from ..model.commands import MAX_NAME
from ..model.timer import State
from ..schedules import Schedule, Time
from ..validation import AnyCase, Input

RunStateName = Literal[
    "waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled"
]
Limit = Annotated[int, Field(ge=1, le=1000, description="The most to return.")]
Cursor = Annotated[str, Field(description="The `cursor` of the page before.")]


class NoQuery(Input):
    """Ignoring a parameter such as `dry_run` or `tag` would do what the caller did not mean."""


class TimersQuery(Input):
    state: Annotated[State | None, AnyCase] = None
    tag: Annotated[str, Field(max_length=MAX_NAME)] = ""
    prefix: Annotated[str, Field(max_length=MAX_NAME, description="How the id begins.")] = ""
    limit: Limit = 100
    cursor: Cursor = ""


class HistoryQuery(Input):
    limit: Limit = 100


class RunsQuery(Input):
    state: Annotated[RunStateName | None, AnyCase] = None
    limit: Limit = 100
    cursor: Cursor = ""


class CommandsQuery(Input):
    timers: Annotated[bool, Field(description="False leaves `timer` out of the replies.")] = True
    dry_run: Annotated[bool, Field(description="Answer as usual, and change nothing.")] = False


class AnyQuery(Input, extra="ignore"):
    """For pages and probes, to which browsers and monitors add parameters of their own."""


class Preview(Input):
    schedule: Schedule
    after: Annotated[Time | None, Field(description="Instead of now.")] = None
    count: Annotated[StrictInt, Field(ge=1, le=50)] = 5
