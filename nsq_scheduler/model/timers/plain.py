"""The plain form of a timer: a one-shot with no options, stored as little more than its start.

Most timers are plain from start to end. Starting, resetting, cancelling and firing one builds no
`Timer`. Anything else calls `Plain.timer`, and then stores the timer in the full form.
"""

from collections.abc import Mapping

from msgspec import Struct

from ...schedules import Schedule
from ..fire import Fire
from ..ordering.definition import Definition
from ..ordering.instruction import Author, Instruction
from ..ordering.stamp import NS_PER_MS, Stamp
from . import merge
from .history import Commanded, History
from .tag_commands import TagCommands
from .timer import Progress, Timer

#: Reading a timer replays its resets, so one that has more becomes full.
MAX_RESETS = 7

ON_THE_BUS = Author()


class Superseded(Struct, array_like=True, gc=False):
    """A start that a later one has reset. Stored: see `record`."""

    stamp: Stamp
    after: int | None
    due: int
    author: Author | None
    #: Whether the next start had another action or payload.
    had_other_action: bool


class Plain(Struct, array_like=True, gc=False):
    """The latest start. Stored: see `record`."""

    stamp: Stamp
    #: None if the schedule is an `at`.
    after: int | None
    due: int
    #: JSON, with a blank in place of the payload.
    action: str
    payload: bytes
    tags: tuple[str, ...]
    #: None for a command from the bus that has no `by` or `reason`.
    author: Author | None
    #: Oldest first.
    superseded: tuple[Superseded, ...] = ()
    #: The stamp and the author of the cancel that ended it.
    cancel: tuple[Stamp, Author | None] | None = None
    #: The tag that the cancel was for, if it was not by id.
    cancel_tag: str = ""

    @property
    def first_stamp(self) -> Stamp:
        return (self.superseded[0] if self.superseded else self).stamp

    def reset(self, start: "Plain") -> "Plain | None":
        """This live timer after a later start, or None if only the merge can tell."""
        if start.due == self.due or start.tags != self.tags or len(self.superseded) == MAX_RESETS:
            return None
        other_action = start.action != self.action or start.payload != self.payload
        mine = Superseded(self.stamp, self.after, self.due, self.author, other_action)
        return Plain(
            start.stamp,
            start.after,
            start.due,
            start.action,
            start.payload,
            start.tags,
            start.author,
            (*self.superseded, mine),
        )

    def take_tag_cancel(self, commands: Mapping[str, TagCommands]) -> bool:
        """If all that its tags have had is one cancel after its last start, add that to it."""
        since = self.first_stamp
        later = [each for tag in self.tags for each in commands.get(tag, ()) if each.stamp > since]
        if len(later) != 1 or (cancel := later[0]).kind != "cancel" or cancel.stamp <= self.stamp:
            return False
        self.cancel = cancel.stamp, None if cancel.author == ON_THE_BUS else cancel.author
        self.cancel_tag = cancel.tag
        return True

    def schedule(self) -> Schedule:
        return _schedule(self)

    def fires_at(self) -> int:
        """A time in the past is due from when it was asked for."""
        return self.due if self.due * NS_PER_MS >= self.stamp.received_ns else self.stamp.received

    def fire(self, timer_id: str, now: int) -> Fire:
        fire = Fire(timer_id, self.due, now, self.stamp.received, 1, True, self.payload)
        if self.author:
            fire.trace = self.author.trace
        return fire

    def timer(self, timer_id: str) -> Timer:
        """The same timer as the merge would have made of its commands."""
        starts: list[Superseded | Plain] = [*self.superseded, self]
        first = starts[0]
        timer = Timer(
            timer_id,
            Definition(
                first.stamp, _schedule(first), self.action, self.payload, first.due, self.tags
            ),
            Progress(first.due),
            History([Commanded(first.stamp.received, "started", first.author or ON_THE_BUS)]),
        )
        timer.defined.trace = (first.author or ON_THE_BUS).trace
        for earlier, start in zip(self.superseded, starts[1:], strict=True):
            reset = Instruction(start.stamp, "start", self.action, self.payload, _schedule(start))
            reset.tags, reset.author = self.tags or None, start.author or ON_THE_BUS
            reset.trace = reset.author.trace
            merge.apply(timer, reset)
            if earlier.had_other_action:
                timer.history.commands[-1].changed += ("action",)
        if self.cancel:
            stamp, author = self.cancel
            cancel = Instruction(stamp, "cancel", tag=self.cancel_tag, author=author or ON_THE_BUS)
            merge.apply(timer, cancel)
        return timer


def _schedule(start: Superseded | Plain) -> Schedule:
    return Schedule(at=start.due) if start.after is None else Schedule(after=start.after)
