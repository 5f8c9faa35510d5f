"""Which runs a person means: by a filter, or as they were at a dry run."""

from typing import Literal, NamedTuple

from msgspec import Struct

from .run import RunState

Verb = Literal["retry", "dismiss"]
LAST = 2**62


class Place(NamedTuple):
    """Where a run stands in a listing."""

    dated: int
    id: int


class Span(NamedTuple):
    """Both ends are inside it."""

    low: Place = Place(0, 0)
    high: Place = Place(LAST, LAST)

    def beyond(self, place: Place, newest_first: bool) -> "Span":
        """What is left once a search has passed this place."""
        if newest_first:
            return Span(self.low, Place(place.dated, place.id - 1))
        return Span(Place(place.dated, place.id + 1), self.high)


class RunFilter(Struct, frozen=True, omit_defaults=True):
    """An empty field matches every run."""

    states: tuple[RunState, ...] = tuple(RunState)
    timer: str = ""
    tag: str = ""
    prefix: str = ""
    target: str = ""
    path: str = ""
    error: str = ""
    #: If set, only runs that have an `Obstacle` at this time match, and `error` is the obstacle's.
    retrying_at: int = 0


class Group(Struct):
    """Runs that fail at the same target and path in the same way."""

    type: str
    target: str
    path: str
    error: str
    count: int
    first_at: int
    last_at: int
    #: The latest end of a hold that any of them waits for, or 0.
    held_until: int

    def add(self, other: "Group") -> None:
        self.count += other.count
        self.first_at = min(self.first_at, other.first_at)
        self.last_at = max(self.last_at, other.last_at)
        self.held_until = max(self.held_until, other.held_until)


class Selection(Struct, array_like=True):
    """The runs that a retry or a dismissal of many is for. It is stored."""

    verb: Verb
    #: If they were chosen for having failed, any that has been retried since is left alone.
    only_failed: bool
    ids: list[int]
    #: A timer's id and a time. What is left of the backfills that it had by then is dropped too.
    backfills: tuple[str, int] | None = None

    def part(self, ids: list[int]) -> "Selection":
        return Selection(self.verb, self.only_failed, ids)
