"""Applies commands to a timer so that the order of their arrival does not matter.

Every function changes the timer in place and takes its time from the command's stamp.
"""

from ...errors import Invalid
from ..ordering.definition import Definition, after, changed_parts, first_definition
from ..ordering.instruction import Instruction
from ..ordering.journal import Journal, Step
from ..ordering.stamp import newer
from ..shapes import Status
from . import progress
from .history import Commanded, Verb
from .timer import Timer
from .triggers import MAX_WAITING, PendingTrigger, Triggers

_NEVER_FIRES = "this schedule would never fire"


def apply(timer: Timer, new: Instruction) -> Status:
    """A start, modify, pause, resume or cancel. Raises Invalid, and then changes nothing."""
    old, journal = timer.definition, timer.journal
    if old is None and journal is None and new.kind == "start" and not (new.next_at or new.runs):
        return _first_start(timer, new)
    if new.kind == "cancel" and not new.tag and old and not old.ending:
        newest = journal.newest() if journal else old.stamp
        if newer(new.stamp, newest):
            return _last_cancel(timer, old, new)
    journal = journal or _journal_of(old)
    if journal.holds(new.stamp):
        overruled = old and (new.stamp < old.stamp or old.ending == "cancelled")
        return _without_effect(timer, new, late=bool(overruled))
    at = new.stamp.received
    # Registering a schedule again stays harmless once its times are over.
    exempt = new.next_at is not None or (old and new.schedule == old.schedule)
    if new.schedule and not exempt and new.schedule.first_time(at) is None:
        raise Invalid("schedule", _NEVER_FIRES)

    late = not newer(new.stamp, journal.newest())
    steps = journal.add(new, old)
    if not steps:
        return _without_effect(timer, new, late)
    timer.journal, timer.definition = journal, steps[-1][2] or old
    changed = _differs(old, timer.definition)
    if timer.definition is not old:
        progress.follow(timer, old)
    if changed:
        journal.changes += 1
        journal.updated_at = max(journal.updated_at, at)
        for step in steps:
            _tell_history(timer, step)
    if timer.triggers:
        _heed_triggers(timer)
    progress.finish_if_idle(timer, at)
    journal.tidy(timer.definition, timer.progress.reached)

    if not changed:
        return _without_effect(timer, new, late)
    if new.kind in ("start", "keep") and late:
        return "applied" if timer.live and timer.defined.stamp == new.stamp else "stale"
    return "applied"


def trigger(timer: Timer, new: PendingTrigger, key: str = "") -> Status:
    """Raises Invalid, and then changes nothing. A trigger with a `key` seen lately is a repeat."""
    triggers = timer.triggers or Triggers()
    status: Status = "stale"
    heard = timer.live and new.stamp > timer.defined.created
    if key in triggers.keys or triggers.holds(new.stamp):
        status = "unchanged" if heard else "stale"
    elif newer(new.stamp, triggers.floor):
        if heard:
            times = new.times_in(timer.defined)
            if sum(len(each.times or ()) for each in timer.waiting_triggers()) >= MAX_WAITING:
                raise Invalid("id", f"{MAX_WAITING:,} triggers are waiting to fire already")
            _accept(timer, new, times)
            status = "applied"
        triggers.add(new, key if heard else "")
        timer.triggers = triggers
    return status if timer.live else "not_found"


def _first_start(timer: Timer, start: Instruction) -> Status:
    """Most timers get no other command, and so need no journal."""
    definition = first_definition(start)
    if definition.first_at is None:
        raise Invalid("schedule", _NEVER_FIRES)
    timer.definition = definition
    timer.progress.next_at, timer.progress.error = definition.first_at, ""
    timer.progress.held_until = 0
    if start.author:
        timer.history.commands.append(Commanded(start.stamp.received, "started", start.author))
    if timer.triggers:
        _heed_triggers(timer)
    return "applied"


def _last_cancel(timer: Timer, old: Definition, cancel: Instruction) -> Status:
    """Most cancels come after all else, and then the journal can begin afresh."""
    at, changes = cancel.stamp.received, timer.journal.changes if timer.journal else 1
    timer.definition = after(old, cancel)
    timer.journal = Journal([], changes + 1, at, floor=cancel.stamp)
    progress.disown_runs(timer)
    if cancel.author:
        timer.history.commands.append(Commanded(at, "cancelled", cancel.author))
    return "applied"


def _journal_of(only: Definition | None) -> Journal:
    """The journal that `_first_start` spared."""
    if only is None:
        return Journal([])
    start = Instruction(only.stamp, "start", only.action, only.payload, only.schedule)
    start.tags, start.notify, start.note = only.tags or None, only.notify or None, only.note or None
    start.paused = only.paused or None
    journal = Journal([start], 1, only.stamp.received)
    progress.mark_end(journal, only)
    return journal


def _differs(old: Definition | None, new: Definition | None) -> bool:
    if old is None or new is None or old is new:
        return old is not new
    return old.ending != new.ending or bool(changed_parts(old, new))


def _without_effect(timer: Timer, new: Instruction, late: bool) -> Status:
    if timer.definition is None or (new.kind == "modify" and not timer.live):
        return "not_found"
    if new.kind == "start" or timer.live:
        return "stale" if late and new.kind != "keep" else "unchanged"
    if new.stamp == timer.defined.stamp and not late:
        return "unchanged"
    beaten_by_fire = timer.ending != "cancelled" and new.stamp.received < timer.ended_at
    return "stale" if beaten_by_fire or (late and new.kind == "keep") else "unchanged"


def _tell_history(timer: Timer, step: Step) -> None:
    """A command that overtook its start gets its entry when that arrives."""
    command, old, new = step
    if command.author is None or new is None or new is old:
        return
    changed: tuple[str, ...] = ()
    if old and old.ending == new.ending and not (changed := changed_parts(old, new)):
        return
    verb: Verb = "cancelled" if command.kind == "cancel" else "started"
    if command.kind == "modify":
        verb = "modified" if changed != ("paused",) else "paused" if new.paused else "resumed"
    entry = Commanded(command.stamp.received, verb, command.author, changed, command.tag)
    timer.history.commands.append(entry)
    command.author = None


def _heed_triggers(timer: Timer) -> None:
    """Take up the triggers that overtook their start."""
    for waiting in timer.waiting_triggers():
        if waiting.times is None:
            try:
                _accept(timer, waiting, waiting.times_in(timer.defined))
            except Invalid:  # Its sender was answered `not_found` at the time.
                assert timer.triggers
                timer.triggers.finish(waiting)


def _accept(timer: Timer, trigger: PendingTrigger, times: list[int]) -> None:
    trigger.times = times
    timer.history.commands.append(Commanded(trigger.stamp.received, "triggered", trigger.author))
