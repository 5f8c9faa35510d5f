"""Takes out of a timer all that it has from before an erase, and keeps what came after.

Its runs and other rows are deleted by `engine.erasing`, which `Workload.erasing` tells what to do.
"""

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
    steps = journal.insert(Instruction(stamp, "erase"), old)
    new = steps[-1][2] if steps else old
    last_received = journal.last_received_before(stamp)
    journal.forget_up_to(stamp)
    timer.journal, journal.changes = journal, journal.changes + 1
    journal.updated_at = max(journal.updated_at, stamp.received)
    if timer.triggers:
        timer.triggers.waiting = [each for each in timer.triggers.waiting if each.stamp > stamp]
        timer.triggers.keys = []

    history_since = None
    if new is None or new.stamp < stamp:
        before = max(stamp.received, (timer.progress.last_fired_at or 0) + 1)
        timer.definition, timer.progress = None, Progress()
        timer.history = History([], [], timer.history.commands_filed, timer.history.fires_filed)
        timer.work = Workload(generation=work.generation + 1)
        journal.drop_replaced_actions()
    else:  # The erase is late, and the timer has been started again since.
        if new.ending and (latest := journal.latest_action_after(new.stamp)):
            new.action, new.payload = latest
        restarts = [command.stamp.received for command, _, after in steps if after]
        before = restarts[0] if restarts else stamp.order
        _keep_from(timer, new, before, max(before, last_received + 1))
        if not work.erasing or work.erasing.history_since is not None:
            history_since = max(before, last_received + 1, stamp.received + 1)
    journal.compact(timer.definition, timer.progress.reached)
    timer.work.erased_by = stamp
    timer.work.erasing = Erasing(
        max(before, work.erasing.before if work.erasing else 0),
        notify if was_live and not timer.live else None,
        history_since,
    )


def _keep_from(timer: Timer, new: Definition, fired_since: int, commanded_since: int) -> None:
    old, timer.definition, history = timer.definition, new, timer.history
    if new is not old:
        progress.follow(timer, old)
    history.commands = [each for each in history.commands if each.at >= commanded_since]
    history.fires = [each for each in history.fires if each.at >= fired_since]
    timer.work.called_off_before = max(timer.work.called_off_before, fired_since)
    if not history.fires:
        timer.progress.error = ""
