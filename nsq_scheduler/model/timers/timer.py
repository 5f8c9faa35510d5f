"""A timer: what commands made of it, how far it has come, and what it remembers."""

from msgspec import Struct, field

from ...schedules import Schedule
from ..ordering.definition import Definition, Ending
from ..ordering.journal import Journal
from ..ordering.stamp import Stamp
from ..shapes import State as State
from .history import Fired, History
from .triggers import PendingTrigger, Triggers


class Progress(Struct, array_like=True, gc=False):
    """How far the timer has come along its schedule. Stored: see `record`."""

    next_at: int | None = None
    runs: int = 0
    #: The last scheduled time that fired.
    last_due: int = 0
    last_fired_at: int | None = None
    missed: int = 0
    #: Times up to here are over as well, though later than `last_due`.
    passed: int = 0
    #: It does not fire before then. For a timer that cannot be read, when that was found.
    deferred_until: int = 0
    #: Why the last run failed, or why the timer cannot be read.
    error: str = ""
    #: A file or a task declares it, and it fires once but has no date. See `progress.used_up`.
    declared_once: bool = False

    @property
    def reached(self) -> int:
        """No repeating schedule fires a time up to here, whatever commands arrive."""
        return max(self.last_due, self.passed)


class Erasing(Struct, array_like=True, gc=False):
    """What is left to do after an erase. Stored: see `record`."""

    #: The runs and unsent messages of the fires before this time are to be deleted.
    before: int
    #: If it was live and its cancel is yet to be announced: its `notify`, which may be empty.
    notify: str | None
    #: Filed history from this time on is of a later start, and stays. None if none of it is.
    history_since: int | None = None


class Workload(Struct, array_like=True, gc=False):
    """What the timer knows of its runs. Stored: see `record`."""

    #: True while a run is waiting or under way. That keeps a one-shot live.
    busy: bool = False
    #: Counts cancels. A run from an earlier generation is not started or retried.
    generation: int = 0
    last_success_at: int = 0
    #: In a row.
    failures: int = 0
    #: A timer is kept while it has a failed run, so that the run can be retried.
    has_failed_runs: bool = False
    #: Runs that fired before this are called off too: a late cancel lies between them and the rest.
    called_off_before: int = 0
    #: Of the latest erase. No command up to it is stored.
    erased_by: Stamp | None = None
    erasing: Erasing | None = None


class Timer(Struct, gc=False):
    id: str
    #: None if there are only commands that arrived before their start, if it was erased, or if
    #: it cannot be read.
    definition: Definition | None = None
    progress: Progress = field(default_factory=Progress)
    history: History = field(default_factory=History)
    work: Workload = field(default_factory=Workload)
    #: None while its first start is its only command.
    journal: Journal | None = None
    triggers: Triggers | None = None

    @property
    def defined(self) -> Definition:
        assert self.definition is not None
        return self.definition

    @property
    def live(self) -> bool:
        return self.definition is not None and self.definition.ending is None

    @property
    def ending(self) -> Ending | None:
        if self.definition is None:
            return "failed" if self.progress.error else None
        return self.definition.ending

    @property
    def ended_at(self) -> int:
        return self.definition.ended_at if self.definition else self.progress.deferred_until

    @property
    def state(self) -> State | None:
        if not self.live:
            return self.ending
        return "paused" if self.paused else "scheduled"

    @property
    def next_at(self) -> int | None:
        return self.progress.next_at if self.live else None

    @property
    def shown_next_at(self) -> int | None:
        """A late time that waits for its window is shown at the opening, as it is not overdue."""
        if self.next_at is None or not self.schedule.window:
            return self.next_at
        return max(self.next_at, self.progress.deferred_until)

    @property
    def schedule(self) -> Schedule:
        return self.defined.schedule

    @property
    def action(self) -> str:
        return self.defined.action

    @property
    def payload(self) -> bytes:
        return self.defined.payload

    @property
    def paused(self) -> bool:
        return self.defined.paused

    @property
    def began(self) -> Stamp:
        return self.defined.began

    @property
    def tags(self) -> tuple[str, ...]:
        return self.definition.tags if self.definition else ()

    @property
    def notify(self) -> str:
        return self.definition.notify if self.definition else ""

    @property
    def note(self) -> str:
        return self.definition.note if self.definition else ""

    @property
    def owner(self) -> str:
        """A cancel ends the ownership, so that another file may use the id."""
        definition = self.definition
        if definition is None or definition.ending == "cancelled" or definition.released:
            return ""
        return definition.owner

    @property
    def updated_at(self) -> int:
        return (self.journal and self.journal.updated_at) or self.defined.stamp.received

    @property
    def version(self) -> str:
        """The time is in it so that a later timer with the same id has other versions."""
        return f"{self.updated_at:x}.{self.journal.changes if self.journal else 1}"

    def has_filed_history_or_runs(self) -> bool:
        """It errs towards True."""
        history = self.history
        if history.fires_filed or history.commands_filed or self.work.erasing:
            return True
        return any(isinstance(each, Fired) and each.has_run for each in history.fires)

    def waiting_triggers(self) -> list[PendingTrigger]:
        return self.triggers.since(self.defined.created) if self.triggers and self.live else []

    def possible_tags(self) -> tuple[str, ...]:
        """Its tags, and those that a late command could give it."""
        return tuple(self.journal.tags()) if self.journal else self.tags

    def former_tags(self) -> tuple[str, ...]:
        """The possible tags that it does not have now."""
        possible = self.journal and self.journal.tags()
        return tuple(sorted(possible.difference(self.tags))) if possible else ()

    def newest_stamp(self) -> Stamp | None:
        newest = self.definition.stamp if self.definition else None
        if self.journal:
            newest = self.journal.newest()
        if self.triggers:
            return max(filter(None, (newest, *self.triggers.newest())), default=None)
        return newest
