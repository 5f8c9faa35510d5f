"""The watched columns of this node: their health, their next dates and their latest fires."""

from datetime import datetime
from typing import Literal

from ...model.views import View
from ..calls import Call, Refused, Route
from .shapes import Output


class SkippedRow(Output):
    id: str
    cause: str


class Watch(Output):
    id: str
    database: str
    table: str
    key: str
    column: str
    topic: str | None
    model: str | None
    where: dict[str, list[str | bool | float | None]]
    offset: str | None
    since: datetime | None
    timezone: str | None
    state: Literal["starting", "watching", "failing"]
    problem: str | None
    polled_at: datetime | None
    skipped: list[SkippedRow]
    skipped_count: int


class Watches(Output):
    watches: list[Watch]


class ComingRow(Output):
    id: str | float
    value: datetime
    due_at: datetime


class FiredRow(ComingRow):
    fired_at: datetime


class WatchInFull(Watch):
    next: list[ComingRow] | None
    fired: list[FiredRow] | None


async def watches(call: Call) -> View:
    return {"watches": [each for consumer in call.engine.consumers for each in consumer.watches()]}


async def watch(call: Call) -> View:
    for consumer in call.engine.consumers:
        if found := await consumer.watch(call.id):
            return found
    raise Refused(404, "id", f"this node has no watch {call.id[:200]!r}")


ROUTES = (
    Route("GET", "/api/watches", watches, "List watched columns", Watches),
    Route("GET", "/api/watches/{id}", watch, "Read a watched column", WatchInFull),
)
