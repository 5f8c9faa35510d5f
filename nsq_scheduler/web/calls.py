"""What a route's function is given, and what it may answer."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..engine.engine import Engine
from ..engine.queries import Queries
from ..errors import SchedulerError
from ..model.action import Action

JSON = "application/json"
JSON_LINES = "application/jsonl"


@dataclass(slots=True)
class Call:
    engine: Engine
    queries: Queries
    #: The `{id}` of the path, decoded.
    id: str
    #: An instance of the route's `query` model.
    query: Any
    body: bytes
    #: Headers to add to the answer.
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def actions(self) -> dict[str, type[Action]]:
        return self.engine.context.catalog.offered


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
