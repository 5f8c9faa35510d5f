"""The pauses that a resume by tag would lift, though they were not made by that tag."""

from datetime import datetime

from msgspec import Struct

from .api import Api


class Pause(Struct, frozen=True):
    """All but `id` are None if the timer's history no longer has the pause."""

    id: str
    at: datetime | None
    by: str | None
    reason: str | None
    tag: str | None


class PausePage(Struct):
    pauses: list[Pause]
    cursor: str | None


def pause_page(api: Api, tag: str | int, cursor: str | None) -> PausePage:
    return api.get("/api/tags/-/pauses", PausePage, id=tag, cursor=cursor)
