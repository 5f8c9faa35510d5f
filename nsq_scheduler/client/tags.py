"""What the API says of a tag."""

from datetime import datetime

from msgspec import Struct

from .api import Api, Listing


class Pause(Struct, frozen=True):
    """All but `id` are None if the timer's history no longer has the pause."""

    id: str
    at: datetime | None
    by: str | None
    reason: str | None
    tag: str | None


def pause_listing(tag: str | int) -> Listing[Pause]:
    return Listing("/api/tags/-/pauses", Pause, {"id": tag})


class _Tagged(Struct):
    erasing: bool


def is_erasing(api: Api, tag: str | int) -> bool:
    return api.get("/api/tags/-", _Tagged, id=tag).erasing
