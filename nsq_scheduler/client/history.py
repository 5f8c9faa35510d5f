"""A timer's history as the API shows it."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from .api import PAGE, Api, timer_path
from .encoding import Time, given, moment
from .runs import Run


class Entry(Struct, frozen=True):
    """The fields of the other kinds are empty."""

    kind: Literal[
        "started", "modified", "paused", "resumed", "cancelled", "triggered", "fired", "missed"
    ]
    at: datetime
    trace_id: str | None = None

    by: str | None = None
    reason: str | None = None
    via: str | None = None
    token: str | None = None
    changed: list[str] = []
    tag: str | None = None

    due_at: datetime | None = None
    fire_id: str | None = None
    manual: bool = False
    run: Run | None = None

    since: datetime | None = msgspec.field(default=None, name="from")
    until: datetime | None = msgspec.field(default=None, name="to")
    count: int = 0
    why: str | None = None


class RawPage(Struct):
    history: list[Raw]
    cursor: str | None

    def entries(self) -> list[Entry]:
        return [msgspec.json.decode(raw, type=Entry) for raw in self.history]


def history_page(
    api: Api,
    timer_id: str | int,
    since: Time | None,
    until: Time | None,
    cursor: str | None = None,
    limit: int = PAGE,
) -> RawPage:
    span = {name: moment(time) for name, time in given(since=since, until=until).items()}
    return api.get(f"{timer_path(timer_id)}/history", RawPage, cursor=cursor, limit=limit, **span)
