"""Applies commands to a timer so that the order of their arrival does not matter.

Every function changes the timer in place and takes its time from the command's stamp.
"""

from ...errors import Invalid
from ..ordering.definition import Definition, changed_parts
from ..ordering.instruction import Instruction
from ..ordering.journal import Journal, Step
from ..ordering.rules import after
from ..ordering.stamp import newer
from ..ordering.timing import meant_schedule
from ..shapes import Status
from . import erasure, progress
from .history import Commanded, Verb
from .timer import Timer
from .triggers import MAX_WAITING, PendingTrigger, Triggers


def apply(timer: Timer, new: Instruction) -> Status:
    """A start, modify, pause, resume, cancel or erase. Raises Invalid, and then changes nothing."""
    if not newer(new.stamp, timer.work.erased_by):
        return "unchanged" if new.kind == "erase" else "stale"
    if new.kind == "erase":
        return _erase(timer, new)
    old = timer.definition
    journal = timer.journal or _implied_journal(old, new)
    late = journal is not None and not newer(new.stamp, journal.newest())
    if late and journal and journal.contains(new.stamp):
        overruled = old and (new.stamp < old.stamp or old.ending == "cancelled")
        return _without_effect(timer, new, late=bool(overruled))
    if new.schedule and new.schedule.max_wait:
        new.last_due = timer.progress.last_due

    steps: list[Step] = [(new, old, following := after(old, new))]
    if new.schedule and (following is None or following is old or following.first_at is None):
        _refuse_if_it_never_fires(old, new)
    if journal and not late:
        journal.append(new, old)
    elif journal and not (steps := journal.insert(new, old)):
        return _without_effect(timer, new, late)

    timer.journal, timer.definition = journal, steps[-1][2] or old
    if timer.definition is not old:
        progress.follow(timer, old)
    if changed := _differs(old, timer.definition):
        for step in steps:
            _add_to_history(timer, step)
    if timer.triggers:
        _accept_early_triggers(timer)
    if timer.progress.next_at is None:
        progress.finish_if_idle(timer, new.stamp.received)
    if journal:
        if changed:
            journal.changes += 1
            journal.updated_at = max(journal.updated_at, new.stamp.received)
        if new.kind == "cancel" and old and not (old.ending or new.tag or late):
            timer.journal = Journal([], journal.changes, journal.updated_at, floor=new.stamp)
        else:
            journal.compact(timer.definition, timer.progress.reached)

    if not changed:
        return _without_effect(timer, new, late)
    if late and new.kind in ("start", "keep"):
        return "applied" if timer.live and timer.defined.stamp == new.stamp else "stale"
    return "applied"


def trigger(timer: Timer, new: PendingTrigger, key: str = "") -> Status:
    """Raises Invalid, and then changes nothing. A trigger with a `key` seen lately is a repeat."""
    if not newer(new.stamp, timer.work.erased_by):
        return "stale"
    triggers = timer.triggers or Triggers()
    status: Status = "stale"
    counts = timer.live and new.stamp > timer.defined.created
    if key in triggers.keys or triggers.contains(new.stamp):
        status = "unchanged" if counts else "stale"
    elif newer(new.stamp, triggers.floor):
        if counts:
            times = new.times_in(timer.defined)
            if sum(len(each.times or ()) for each in timer.waiting_triggers()) >= MAX_WAITING:
                raise Invalid("id", f"{MAX_WAITING:,} triggers are waiting to fire already")
            _accept(timer, new, times)
            status = "applied"
        triggers.add(new, key if counts else "")
        timer.triggers = triggers
    return status if timer.live else "not_found"


def _erase(timer: Timer, new: Instruction) -> Status:
    journal = timer.journal or _implied_journal(timer.definition, new)
    assert journal
    if new.tag and not erasure.has_tag_at(timer, journal, new):
        return "unchanged"
    status: Status = "applied" if timer.state else "unchanged" if journal.floor else "not_found"
    erasure.erase(timer, journal, new.stamp)
    return status


def _implied_journal(only: Definition | None, new: Instruction) -> Journal | None:
    """No journal is stored for a first start, since the definition has all that it said."""
    if only is None:
        is_first_start = new.kind == "start" and not (new.next_at or new.runs)
        return None if is_first_start else Journal([])
    start = Instruction(only.stamp, "start", only.action, only.payload, only.schedule)
    start.tags, start.notify, start.note = only.tags or None, only.notify or None, only.note or None
    start.paused, start.owner = only.paused or None, only.owner or None
    start.instants, start.trace = only.instants, only.trace or None
    journal = Journal([start], 1, only.stamp.received)
    if only.ending:
        progress.record_end(journal, only)
    return journal


def _refuse_if_it_never_fires(old: Definition | None, new: Instruction) -> None:
    """Sending a schedule again stays harmless once its times are over, and so does a backup."""
    assert new.schedule
    if new.next_at is not None or (old and meant_schedule(old, new) == old.schedule):
        return
    if new.schedule.first_time(new.stamp.received) is None:
        raise Invalid("schedule", "this schedule would never fire")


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


def _add_to_history(timer: Timer, step: Step) -> None:
    """A command that arrived before its start gets its entry when the start arrives."""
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


def _accept_early_triggers(timer: Timer) -> None:
    """Those that arrived before the start that they follow."""
    for waiting in timer.waiting_triggers():
        if waiting.times is None:
            try:
                _accept(timer, waiting, waiting.times_in(timer.defined))
            except Invalid:  # Its sender was answered `not_found` at the time.
                assert timer.triggers
                timer.triggers.finish(waiting)


def _accept(timer: Timer, trigger: PendingTrigger, times: list[int]) -> None:
    trigger.times = times
    timer.progress.deferred_until = 0  # It does not wait for the window.
    timer.history.commands.append(Commanded(trigger.stamp.received, "triggered", trigger.author))
