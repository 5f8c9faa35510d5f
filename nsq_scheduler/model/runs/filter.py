"""Which runs a person means, and an order to do something to them all."""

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
        """What is left once a walk has passed this place."""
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
    error: str = ""


class Group(Struct):
    """Runs that failed at the same target in the same way."""

    type: str
    target: str
    error: str
    count: int
    first_at: int
    last_at: int


class RunOrder(Struct, omit_defaults=True):
    """A retry or a dismissal of many runs, and how far it has come. It is stored."""

    verb: Verb
    filter: RunFilter
    #: None once the walk is over.
    rest: Span | None
    #: Runs that were found and are yet to be dealt with, each as its id and its timer's.
    in_hand: list[tuple[int, str]] = []

    @property
    def is_done(self) -> bool:
        return self.rest is None and not self.in_hand
