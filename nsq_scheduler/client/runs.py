"""Runs as the API shows them, and the calls that find, retry and dismiss them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict

from msgspec import Struct

from ..model.shapes import RunStateName
from .api import PAGE, Api, Listing
from .encoding import Time, encode, moment

Verb = Literal["retry", "dismiss"]


class RunFilter(TypedDict, total=False):
    state: RunStateName | Literal["retrying"]
    timer: str | int
    tag: str | int
    prefix: str
    target: str
    path: str
    error: str
    since: Time
    until: Time


class Attempt(Struct, frozen=True):
    node: str | None
    started_at: datetime
    finished_at: datetime | None
    error: str | None
    output: str | None
    path: str | None


class Run(Struct, frozen=True):
    #: None for a message that was published.
    id: int | None
    timer_id: str
    fire_id: str
    type: str
    target: str | None
    limit_key: str | None
    state: RunStateName
    retrying: bool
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
    path: str | None
    backfill: bool
    stopping: bool
    held_until: datetime | None
    held_because: str | None


class _Count(Struct):
    count: int


class Selection(Struct, frozen=True):
    """The runs that a retry or a dismissal would change. Given to it, it changes no others."""

    count: int
    selection: str


def run_listing(filters: Mapping[str, Any], page_size: int = PAGE) -> Listing[Run]:
    return Listing("/api/runs", Run, {"limit": min(page_size, PAGE), **as_fields(filters)})


def select(api: Api, verb: Verb, filters: Mapping[str, Any]) -> Selection:
    return api.post(f"/api/runs/{verb}", encode(as_fields(filters)), Selection, dry_run="true")


def by_hand(api: Api, verb: Verb, run: int | Selection | None, filters: Mapping[str, Any]) -> int:
    """Retry or dismiss one run, a selection, or all that match. Returns how many."""
    if (run is None) == (not filters):
        raise TypeError('give either a run\'s id or a filter; state="failed" means all')
    if isinstance(run, Selection):
        filters = {"selection": run.selection}
    elif run is not None:
        api.post(f"/api/runs/{run:d}/{verb}", None, Run)
        return 1
    return api.post(f"/api/runs/{verb}", encode(as_fields(filters)), _Count).count


def as_fields(filters: Mapping[str, Any]) -> dict[str, str]:
    for name, value in filters.items():
        if value is None:  # Left out, it would widen a retry to runs that were not meant.
            raise TypeError(f"the filter {name} is None")
    return {k: moment(v) if k in ("since", "until") else str(v) for k, v in filters.items()}
