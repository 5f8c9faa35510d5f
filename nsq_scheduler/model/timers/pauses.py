"""Who paused a timer, so that a resume by tag can say whose pause it would lift."""

from collections.abc import Sequence

from .history import Commanded
from .timer import Timer


def pausing_command(timer: Timer, history: Sequence[Commanded]) -> Commanded | None:
    """The command that made a paused timer so. None if this history does not go back to it."""
    created_at = timer.defined.created.received
    for entry in reversed(history):
        if "paused" in entry.changed or (entry.kind == "started" and entry.at <= created_at):
            return entry
    return None


def repeated_pause(timer: Timer, tag: str) -> Commanded | None:
    """A pause, other than by this tag, that found the timer paused and so left no history."""
    for command in reversed(timer.journal.recent if timer.journal else ()):
        if command.kind == "cancel" or (command.kind == "modify" and command.paused is False):
            break
        if command.paused and command.author and command.tag != tag:
            return Commanded(command.stamp.received, "paused", command.author, tag=command.tag)
    return None
