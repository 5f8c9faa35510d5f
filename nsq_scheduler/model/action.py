"""The two kinds of action that a plug-in can extend: `Message` and `Work`."""

import traceback
from abc import abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, StrictStr, model_validator

from ..errors import Invalid, SchedulerError
from ..schedules import Duration
from ..validation import AnyCase, Input, Topic, kept_property
from .fire import Fire
from .limit import Limit

if TYPE_CHECKING:
    from ..settings import Settings

#: Fields with these names hold the payload. It travels beside the action as bytes and reaches it
#: as `Fire.payload`, so on the action itself they are blank.
PAYLOAD_FIELDS = ("message", "text", "base64")

#: The most that chance adds to the wait before a retry, as a fraction of it.
JITTER = 0.25
#: With no `attempts` given, so many may follow each other at once, and the rest this far apart.
QUICK_ATTEMPTS = 10
LEAST_WAIT_MS = 1000

#: How much of a URL's path a run shows.
PATH_KEPT = 1000

#: A dotted path into a JSON object.
MetaPath = Annotated[StrictStr, Field(pattern=r"^[^.]+(\.[^.]+){0,19}$", max_length=200)]
#: A header's value or a program's argument. An integer means its digits.
Text = Annotated[
    StrictStr,
    Field(max_length=16_384),
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
]
Timeout = Annotated[Duration, Field(gt=0)]


class Action(Input):
    """How a timer acts. One instance is shared by all timers that differ only in payload."""

    #: True for a type that only the daemon's own timers use, and so is not offered to users.
    internal: ClassVar[bool] = False

    type: StrictStr

    @kept_property
    def spec(self) -> str:
        """The JSON that is stored."""
        return self.__pydantic_serializer__.to_json(self, exclude_unset=True).decode()

    @kept_property
    def payload_field(self) -> str | None:
        return min(self.__pydantic_fields_set__.intersection(PAYLOAD_FIELDS), default=None)

    def check(self, payload: bytes, settings: "Settings") -> None:
        """Raise `Invalid` for a start or modify that could never work."""

    def masks(self) -> dict[str, Any]:
        """What to show in place of the fields that hold secrets."""
        return {}

    @kept_property
    def has_masks(self) -> bool:
        """Whether it was given with masks in place of secrets, as when a shown timer is saved."""
        return False

    def unmask(self, stored: "Action | None") -> dict[str, Any]:
        """The real values of the fields that came in masked. Raises `Invalid` if there are none."""
        return {}


class Message(Action):
    """An action that puts a message on the bus, inside the transaction that fires the timer."""

    topic: Topic

    @abstractmethod
    def body(self, fire: Fire) -> bytes: ...


class Retry(Input):
    attempts: Annotated[StrictInt, Field(ge=1, le=1000)] | None = None
    delay: Duration = 1000
    factor: Annotated[float, Field(ge=1, le=100, strict=True)] = 2
    max_delay: Duration = 3_600_000

    @model_validator(mode="after")
    def _delays_agree(self) -> Self:
        if {"delay", "max_delay"} <= self.model_fields_set and self.delay > self.max_delay:
            raise Invalid("max_delay", "is shorter than delay")
        return self

    def wait_after(self, failures: int, chance: float) -> int:
        """In ms. `chance`, from 0 to 1, keeps runs that failed together from returning together."""
        longest = self.max_delay
        if "max_delay" not in self.model_fields_set:
            longest = max(longest, self.delay)
        backoff = self.delay * self.factor ** min(failures - 1, 100)
        # Growth stops short of the longest wait, to leave room for the jitter.
        backoff = max(min(backoff, longest / (1 + JITTER)), self.delay)
        least = LEAST_WAIT_MS if not self.attempts and failures >= QUICK_ATTEMPTS else 0
        return max(round(min(backoff * (1 + JITTER * chance), longest)), least)


class Placement(Input):
    role: Annotated[StrictStr, Field(min_length=1, max_length=100)] | None = None
    all: StrictBool = False


class Failure(SchedulerError):
    """An attempt failed. Unless it is `final`, the run is retried while attempts remain."""

    def __init__(
        self,
        reason: str,
        *,
        final: bool = False,
        retry_after: int = 0,
        throttled: bool = False,
        output: str = "",
    ) -> None:
        super().__init__(reason)
        self.final = final
        #: The least wait before the next attempt, in ms.
        self.retry_after = retry_after
        #: Whether it puts a hold on its limit key: for that wait, up to a minute, or else a second.
        self.throttled = throttled
        self.output = output

    @classmethod
    def of(cls, error: BaseException, final: bool = False) -> Self:
        """An exception's text may quote a secret, so it goes only into the output."""
        output = "".join(traceback.format_exception(error))
        return cls(type(error).__name__, final=final, output=output)


class Work(Action):
    """An action that takes time. Each fire becomes a durable run that a node leases."""

    #: With no `attempts` given, a run goes on until it has had so many and tried for so long.
    default_attempts: ClassVar[int] = 1
    default_patience_ms: ClassVar[int] = 0

    #: The daemon cancels `run` after this long.
    timeout: Timeout = 3_600_000
    retry: Retry = Retry()
    overlap: Annotated[Literal["skip", "queue", "allow", "replace"] | None, AnyCase] = None
    node: Placement = Placement()
    limit: Limit = Limit()

    def may_retry(self, attempts_made: int, tried_for_ms: int) -> bool:
        if self.retry.attempts:
            return attempts_made < self.retry.attempts
        return attempts_made < self.default_attempts or tried_for_ms < self.default_patience_ms

    @property
    def target(self) -> str:
        """What the run depends on, such as a host. Each target has its own share of the slots."""
        return ""

    @property
    def path(self) -> str:
        """Where at the target it goes. Runs show it and are grouped by it, except to readers."""
        return ""

    @classmethod
    def targets(cls, settings: "Settings") -> Collection[str] | None:
        """The targets that this node has, or None if any node can reach any target."""
        return None

    @classmethod
    @asynccontextmanager
    async def resources(cls, settings: "Settings") -> AsyncIterator[Any]:
        """Yields, for the life of the daemon, what `run` gets as `shared`."""
        yield settings

    @abstractmethod
    async def run(self, fire: Fire, shared: Any) -> str:
        """Make one attempt and return its output. Any exception fails the attempt."""
