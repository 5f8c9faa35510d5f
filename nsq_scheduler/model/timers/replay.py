"""Rebuilds the fires that a timer has published, from its history."""

from collections.abc import Iterator, Sequence

from ..fire import Fire
from .history import Commanded, Fired, Missed
from .timer import Timer


def action_since(timer: Timer, commands: Sequence[tuple[int, Commanded]]) -> int:
    """From when it is known to have had its present action and payload. No other is stored."""
    changes = [command.at for _, command in commands if "action" in command.changed]
    if commands and commands[0][0] > 0:  # Earlier commands are forgotten, and any may be a change.
        changes.append(commands[0][1].at)
    return max([timer.defined.created.received, *changes])


def published_fires(timer: Timer, entries: Sequence[Fired | Missed]) -> Iterator[Fire]:
    """Oldest first, each with the present payload. `entries` must reach up to the latest."""
    fired = [entry for entry in entries if isinstance(entry, Fired)]
    to_come = sum(not entry.trigger for entry in fired)
    started_at, done = timer.began.received, timer.progress
    for entry in fired:
        to_come -= not entry.trigger
        if not entry.has_run:
            run, completed = max(done.runs - to_come, 0), not to_come and done.next_at is None
            facts = entry.due_at, entry.at, started_at, run, completed
            yield Fire(timer.id, *facts, timer.payload, entry.trigger, trace=timer.defined.trace)
