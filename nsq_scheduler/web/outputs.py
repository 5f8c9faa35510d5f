"""The shapes of answers, for the OpenAPI document. Tests hold the real answers against them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from ..model.request import Status
from ..model.timer import State
from ..schedules import Schedule
from .inputs import RunStateName

NextPage = Annotated[str | None, Field(description="Null on the last page, and only there.")]


class Output(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Fault(Output):
    field: Annotated[str, Field(description="The dotted path to the fault, or empty.")]
    message: str


class Error(Output):
    error: Fault


class Timer(Output):
    """Schedule, description and action are null if what is stored cannot be read."""

    id: str
    state: State
    schedule: Schedule | None
    description: str | None
    action: Annotated[dict[str, Any] | None, Field(description="With secrets masked.")]
    tags: list[str]
    notify: str | None
    next_at: datetime | None
    runs: int
    missed: int
    last_fired_at: datetime | None
    error: str | None


class TimerPage(Output):
    timers: list[Timer]
    cursor: NextPage


class Attempt(Output):
    node: str | None
    started_at: datetime
    finished_at: datetime | None
    error: str | None
    output: str | None


class Run(Output):
    id: Annotated[int | None, Field(description="Null for a message that was published.")]
    timer_id: str
    fire_id: str
    type: str
    target: str | None
    state: RunStateName
    role: str | None
    node: str | None
    attempts: int
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    next_attempt_at: datetime | None
    error: str | None
    output: str | None
    history: list[Attempt]


class History(Output):
    runs: list[Run]


class RunPage(History):
    cursor: NextPage


class Node(Output):
    name: str
    state: Literal["live", "stopped", "lost"]
    version: str
    roles: list[str]
    offers: dict[str, list[str] | None]
    started_at: datetime
    seen_at: datetime
    clock_skew_ms: int
    intake_lag_ms: int


class Nodes(Output):
    nodes: list[Node]


class Reply(Output):
    type: str | None
    id: str | None
    ref: Any
    status: Status
    timer: Timer | None = None
    tag: str | None = None
    error: Fault | None = None


class Replies(RootModel[Reply | list[Reply]]):
    """One reply for a command, or an array of them for an array."""


class Times(Output):
    description: str
    next: list[datetime]


class Problems(RootModel[dict[str, str]]):
    """Why the `store` or the `bus` cannot be used. Empty when the node is ready."""


class Info(Output):
    name: str
    version: str
    node: str
    hostname: str
    start_time: Annotated[int, Field(description="Epoch seconds, as nsqd gives it.")]
    roles: list[str]
    topic: str
    channel: str
    actions: list[str]


class Stats(RootModel[dict[str, Any]]):
    """The figures of /metrics, and the fires of the last hour."""


ANSWERS: tuple[type[BaseModel], ...] = (
    *(Error, Timer, TimerPage, Run, History, RunPage),
    *(Nodes, Replies, Times, Problems, Info, Stats),
)
