"""What a route is, what its function is given, and what it may answer."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from ..engine.engine import Engine
from ..errors import Invalid, SchedulerError
from ..model.action import Action
from ..model.commands.parser import MAX_COMMAND
from ..model.masks import mask_path
from ..model.ordering.instruction import Author
from ..model.views import ShownTimer
from ..queries.timers import Queries
from ..settings import Access
from ..validation import Input, explain
from .forecast import Forecast

T = TypeVar("T", bound=Input)

JSON = "application/json"
JSON_LINES = "application/jsonl"


class Caller(NamedTuple):
    #: Of its token in API_TOKENS, or empty.
    name: str
    access: Access


@dataclass(slots=True)
class Call:
    engine: Engine
    queries: Queries
    forecast: Forecast
    #: The `{id}` of the path, decoded.
    id: str
    #: An instance of the route's `query` model.
    query: Any
    body: bytes
    caller: Caller
    #: Headers to add to the answer.
    headers: dict[str, str] = field(default_factory=dict)
    #: From the request's headers. See `model.traces`.
    trace: str = ""

    @property
    def author(self) -> Author:
        return Author("http", token=self.caller.name, trace=self.trace)

    @property
    def may_write(self) -> bool:
        """Only such a caller sees the output of runs and the paths of URLs. They may be secret."""
        return self.caller.access != "read"

    def visible(self, timer: ShownTimer | None) -> ShownTimer | None:
        """The timer as this caller may see it."""
        if self.may_write or not (timer and timer.action_fields):
            return timer
        return replace(timer, action_fields=mask_path(timer.action_fields))

    @property
    def actions(self) -> dict[str, type[Action]]:
        return self.engine.catalog.offered

    def read_body(self, model: type[T], if_empty: str) -> T:
        body = self.body.removeprefix(BOM_UTF8)
        if not body.strip():
            raise Invalid("", if_empty)
        try:
            return model.model_validate_json(body)
        except ValidationError as error:
            raise explain(error, model) from None


class NoQuery(Input):
    """Ignoring a parameter such as `dry_run` or `tag` would do what the caller did not mean."""


class AnyQuery(Input, extra="ignore"):
    """For pages and probes, to which browsers and monitors add parameters of their own."""


class Route(NamedTuple):
    method: str
    path: str
    serve: Callable[[Call], Awaitable[object]]
    summary: str = ""
    #: A model, or a media type.
    answer: type[BaseModel] | str = ""
    #: A model, or the name of a schema that the OpenAPI document derives from the commands.
    body: type[BaseModel] | str = ""
    query: type[Input] = AnyQuery
    max_body: int = MAX_COMMAND
    #: Whether it needs no token.
    public: bool = False
    #: The least access that it needs. By default a GET needs `read`, and the rest `write`.
    access: Access | None = None


class Content(NamedTuple):
    """An answer as it is sent. Anything else that a function returns is sent as JSON."""

    type: str
    body: bytes | AsyncGenerator[bytes, None]
    status: int = 200


class Refused(SchedulerError):
    """An answer of 4xx. `Invalid` is a 400 too, and `Unavailable` a 503."""

    def __init__(self, status: int, field: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


def no_timer(timer_id: str) -> Refused:
    return Refused(404, "id", f"there is no timer {timer_id[:200]!r}")
