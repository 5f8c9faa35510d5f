"""The call that publishes fires again."""

from collections.abc import Mapping
from typing import Any, TypedDict

from msgspec import Struct

from .api import Api
from .encoding import encode
from .runs import as_fields


class ReplayFilter(TypedDict, total=False):
    topic: str
    tag: str | int
    prefix: str


class Replayed(Struct, frozen=True):
    count: int
    #: Fires whose message is no longer known, because the timer has had another action since.
    skipped: int


def replay(api: Api, filters: Mapping[str, Any], dry_run: bool) -> Replayed:
    body = encode(as_fields(filters))
    return api.post("/api/replay", body, Replayed, dry_run="true" if dry_run else None)
