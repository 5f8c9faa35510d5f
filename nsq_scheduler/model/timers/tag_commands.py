"""Commands by tag. They are kept with the tag, and its timers obey them as they are read."""

from bisect import insort
from collections.abc import Mapping

from msgspec.structs import replace

from ..ordering.instruction import Author, Instruction
from ..ordering.journal import by_stamp
from ..ordering.stamp import Stamp, newer
from ..shapes import Status
from . import merge
from .timer import Timer

#: This many of each are kept: cancels, erases, and pauses and resumes together.
MAX_KEPT = 4

#: In stamp order.
TagCommands = list[Instruction]


def latest(commands: TagCommands, kind: str) -> Stamp | None:
    """The stamp that a new command of this kind has to beat."""
    return max((each.stamp for each in commands if each.kind == kind), default=None)


def add(commands: TagCommands, new: Instruction) -> Status:
    if any(each.stamp == new.stamp for each in commands):
        return "unchanged"
    status: Status = "applied" if newer(new.stamp, latest(commands, new.kind)) else "stale"
    insort(commands, new, key=by_stamp)
    for old in [each for each in commands if each.kind == new.kind][:-MAX_KEPT]:
        commands.remove(old)
    if erased_by := latest(commands, "erase"):
        for each in commands:
            if each.stamp <= erased_by and each.author:
                each.author = Author(each.author.via)
    return status


def obey(timer: Timer, commands: Mapping[str, TagCommands]) -> None:
    """Apply the commands for the timer's tags. Doing so again changes nothing."""
    journal = timer.journal
    first = (journal.base or next(iter(journal.recent), None)) if journal else timer.definition
    since, in_journal = first.stamp if first else None, timer.possible_tags()
    # An erase also reaches a cancelled timer, and what is left from before the latest start.
    newer_ones = [
        each
        for tag in {*timer.tags, *in_journal}
        for each in commands.get(tag, ())
        if each.kind == "erase" or (tag in in_journal and newer(each.stamp, since))
    ]
    for each in sorted(newer_ones, key=by_stamp):
        merge.apply(timer, replace(each))
