"""What the API says of a tag."""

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


class _Tagged(Struct):
    erasing: bool


def is_erasing(api: Api, tag: str | int) -> bool:
    return api.get("/api/tags/-", _Tagged, id=tag).erasing
