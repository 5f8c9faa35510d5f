"""Commands by tag. They are kept with the tag, and its timers obey them as they are read."""

from bisect import insort
from collections.abc import Mapping

from msgspec.structs import replace

from ..ordering.instruction import Instruction
from ..ordering.journal import by_stamp
from ..ordering.stamp import Stamp, newer
from ..shapes import Status
from . import merge
from .timer import Timer

#: The latest cancels, and the latest pauses and resumes: this many of each.
MAX_KEPT = 4

#: In stamp order.
TagCommands = list[Instruction]


def latest(orders: TagCommands, kind: str) -> Stamp | None:
    """The stamp that a new order of this kind has to beat."""
    return max((order.stamp for order in orders if order.kind == kind), default=None)


def add(orders: TagCommands, new: Instruction) -> Status:
    if any(order.stamp == new.stamp for order in orders):
        return "unchanged"
    status: Status = "applied" if newer(new.stamp, latest(orders, new.kind)) else "stale"
    insort(orders, new, key=by_stamp)
    for old in [order for order in orders if order.kind == new.kind][:-MAX_KEPT]:
        orders.remove(old)
    return status


def obey(timer: Timer, orders: Mapping[str, TagCommands]) -> None:
    """Doing so again changes nothing."""
    journal = timer.journal
    first = (journal.base or next(iter(journal.recent), None)) if journal else timer.definition
    heard = [
        order
        for tag in timer.tags_at_stake()
        for order in orders.get(tag, ())
        if newer(order.stamp, first.stamp if first else None)
    ]
    for order in sorted(heard, key=by_stamp):
        merge.apply(timer, replace(order))
