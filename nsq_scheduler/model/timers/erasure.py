"""Takes out of a timer all that it has from before an erase, and keeps what came after.

Its runs and other rows are deleted by `engine.erasing`, which `Workload.erasing` tells what to do.
"""

from collections import Counter

from ..ordering.definition import Definition
from ..ordering.instruction import Instruction
from ..ordering.journal import Journal
from ..ordering.stamp import Stamp
from . import progress
from .history import History
from .timer import Erasing, Progress, Timer, Workload


def has_tag_at(timer: Timer, journal: Journal, erase: Instruction) -> bool:
    if then := journal.definition_at(erase.stamp):
        return erase.tag in then.tags
    # If the journal no longer goes back so far, the present tags must do.
    return bool(journal.floor or journal.base) and erase.tag in timer.tags


def erase(timer: Timer, journal: Journal, stamp: Stamp) -> None:
    old, work = timer.definition, timer.work
    was_live, notify = timer.live, timer.notify
    restarted_at = _restarted_at(journal, stamp)
    steps = journal.insert(Instruction(stamp, "erase"), old)
    new = steps[-1][2] if steps else old
    journal.forget_up_to(stamp)
    timer.journal, journal.changes = journal, journal.changes + 1
    journal.updated_at = max(journal.updated_at, stamp.received)
    if timer.triggers:
        timer.triggers.waiting = [each for each in timer.triggers.waiting if each.stamp > stamp]
        timer.triggers.keys = []

    history_since = None
    before = max(stamp.received, (timer.progress.last_fired_at or 0) + 1)
    if new is None or new.stamp < stamp:
        timer.definition, timer.progress = None, Progress()
        timer.history = History([], [], timer.history.commands_filed, timer.history.fires_filed)
        timer.work = Workload(generation=work.generation + 1)
        journal.drop_replaced_actions()
    else:  # The erase is late, and the timer has been started again since.
        if new.ending and (latest := journal.latest_action_after(new.stamp)):
            new.action, new.payload = latest
        before = restarted_at or before
        _keep_from(timer, new, before)
        if not work.erasing or work.erasing.history_since is not None:
            history_since = before
    journal.compact(timer.definition, timer.progress.reached)
    timer.work.erased_by = stamp
    timer.work.erasing = Erasing(
        max(before, work.erasing.before if work.erasing else 0),
        notify if was_live and not timer.live else None,
        history_since,
    )
    drop_earlier_commands(timer)


def drop_earlier_commands(timer: Timer) -> None:
    """Leave in the history only the commands that are known to be ordered after the erase.

    An entry has only its time of receipt, which says nothing of a `sent_at`. So it stays only if
    the timer still has the stamps of all the entries of that millisecond.
    """
    journal, erased_by, history = timer.journal, timer.work.erased_by, timer.history
    assert journal and erased_by
    stamps = [each.stamp for each in journal.recent if not (each.author or each.ran_out)]
    stamps.append(journal.floor or erased_by)
    if triggers := timer.triggers:
        stamps += triggers.fired + [each.stamp for each in triggers.waiting if each.times]
    later = Counter(stamp.received for stamp in stamps if stamp > erased_by)
    unknown = Counter(each.at for each in history.commands) - later
    history.commands = [each for each in history.commands if each.at not in unknown]


def _restarted_at(journal: Journal, erase: Stamp) -> int | None:
    """Since when its fires have been those of a later start. A `keep` may have had no effect."""
    if journal.base and journal.base.stamp > erase:
        return journal.base.stamp.received  # The earliest that the journal still knows of.
    later = [each.stamp for each in journal.recent if each.stamp > erase]
    starts = (at for at in later if (then := journal.definition_at(at)) and then.stamp == at)
    return next((start.received for start in starts), None)


def _keep_from(timer: Timer, new: Definition, fired_since: int) -> None:
    old, timer.definition, history = timer.definition, new, timer.history
    if new is not old:
        progress.follow(timer, old)
    history.commands = [each for each in history.commands if each.at >= fired_since]
    history.fires = [each for each in history.fires if each.at >= fired_since]
    timer.work.called_off_before = max(timer.work.called_off_before, fired_since)
    if not history.fires:
        timer.progress.error = ""
