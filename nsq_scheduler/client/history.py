"""A timer's history as the API shows it."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from .api import PAGE, Listing, timer_path
from .encoding import Time, moments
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


def history_listing(
    timer_id: str | int, since: Time | None, until: Time | None, page_size: int = PAGE
) -> Listing[Entry]:
    query = {"limit": page_size, **moments(since=since, until=until)}
    return Listing(f"{timer_path(timer_id)}/history", Entry, query)
