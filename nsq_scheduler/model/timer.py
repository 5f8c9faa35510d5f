"""A timer as it is stored: the commands that still matter, and its progress.

These structs are the stored format. Add fields with defaults; never rename or retype one
without a migration.
"""

from typing import Literal

from msgspec import Struct

from ..schedules import Schedule
from .stamp import Stamp

Part = Literal["schedule", "action", "notify"]
Ending = Literal["done", "failed", "cancelled"]
State = Literal["scheduled", "paused", "done", "failed", "cancelled"]


class Definition(Struct, omit_defaults=True, gc=False):
    """What a start said. The action is JSON, with a blank in place of its payload."""

    stamp: Stamp
    schedule: Schedule
    action: str
    payload: bytes = b""
    notify: str = ""
    tags: tuple[str, ...] = ()
    paused: bool = False
    keep: bool = False
    #: Progress restored from an export.
    next_at: int | None = None
    runs: int = 0


class Edit(Struct, omit_defaults=True, gc=False):
    """What a modify said of one part: an action and its payload, a notify topic, or a schedule."""

    stamp: Stamp
    value: str = ""
    payload: bytes = b""
    schedule: Schedule | None = None


class Switch(Struct, omit_defaults=True, gc=False):
    """A pause or a resume."""

    stamp: Stamp
    paused: bool
    tag: str = ""


class TagOrder(Struct, omit_defaults=True):
    """The latest commands given for one tag."""

    cancel: Stamp | None = None
    switch: Switch | None = None
    #: The latest pause before `switch`, for the timers that did not see it in time.
    ended_pause: Stamp | None = None

    def latest(self, kind: str) -> Stamp | None:
        """The stamp that a new cancel, pause or resume has to beat."""
        return self.cancel if kind == "cancel" else self.switch.stamp if self.switch else None


class Timer(Struct, omit_defaults=True, gc=False):
    """Without a `start` it is only a memory of commands that overtook theirs."""

    id: str
    start: Definition | None = None
    next_at: int | None = None
    runs: int = 0

    #: The modifies in force, which override `start`.
    edits: dict[Part, Edit] = {}
    #: Modifies that would be in force if another start arrived.
    held_edits: dict[Part, Edit] = {}
    #: The newest `keep` start that was ignored.
    standby: Definition | None = None
    #: No start up to here can win: the latest cancel by id, or start that was replaced.
    floor: Stamp | None = None
    #: The latest cancel that took effect, by id or by tag.
    cancel: Stamp | None = None
    #: Overrides `start.paused`.
    switch: Switch | None = None
    #: When the schedule began, if that was before `start` repeated it.
    since: Stamp | None = None
    #: When each tag was added, if that was after the schedule began.
    tagged_at: tuple[tuple[str, Stamp], ...] = ()

    #: Triggers yet to fire, in order.
    triggers: list[Stamp] = []
    #: Triggers fired lately, in order. Any up to `trigger_floor` counts as fired too.
    triggered: list[Stamp] = []
    trigger_floor: Stamp | None = None

    missed: int = 0
    #: The last scheduled time that fired.
    last_due: int = 0
    last_fired_at: int | None = None
    #: Due time, fire time and trigger of the latest messages published. Other actions leave runs.
    published: list[tuple[int, int, bytes]] = []
    #: Firing is put off until then, because too many runs are waiting.
    held_until: int = 0

    #: True while a run is waiting or under way. That keeps a one-shot live.
    busy: bool = False
    #: Counts cancels. A run from an earlier generation is not started or retried.
    generation: int = 0
    #: Counts the runs made for it, so that their history is trimmed now and then.
    runs_made: int = 0
    #: Why the last run failed, or why the timer cannot be read.
    error: str = ""
    ending: Ending | None = None
    ended_at: int = 0

    @property
    def live(self) -> bool:
        return self.start is not None and self.ending is None

    @property
    def state(self) -> State | None:
        if self.ending or self.start is None:
            return self.ending
        return "paused" if self.paused else "scheduled"

    @property
    def paused(self) -> bool:
        return (self.switch or self.definition).paused

    @property
    def definition(self) -> Definition:
        assert self.start is not None
        return self.start

    @property
    def tags(self) -> tuple[str, ...]:
        return self.start.tags if self.start else ()

    @property
    def schedule(self) -> Schedule:
        schedule = (self.edits.get("schedule") or self.definition).schedule
        assert schedule is not None
        return schedule

    @property
    def schedule_stamp(self) -> Stamp:
        return (self.edits.get("schedule") or self.definition).stamp

    @property
    def began(self) -> Stamp:
        return self.since or self.definition.stamp

    @property
    def action(self) -> str:
        edit = self.edits.get("action")
        return edit.value if edit else self.definition.action

    @property
    def payload(self) -> bytes:
        return (self.edits.get("action") or self.definition).payload

    @property
    def notify(self) -> str:
        edit = self.edits.get("notify")
        return edit.value if edit else self.start.notify if self.start else ""

    def tags_at_stake(self) -> tuple[str, ...]:
        """Its tags, and those that it would have if the standby took over."""
        return self.tags + self.standby.tags if self.standby else self.tags

    def newest_stamp(self) -> Stamp | None:
        stamps = [each.stamp for each in (self.start, self.standby, self.switch) if each]
        if self.edits or self.held_edits:
            stamps += [edit.stamp for edit in (*self.edits.values(), *self.held_edits.values())]
        stamps += filter(None, (self.floor, self.cancel))
        stamps += self.triggers[-1:] + self.triggered[-1:]
        return max(stamps) if stamps else None
