"""Repairs a timer that was stored while a clock ran far ahead, once that clock is right again."""

from msgspec.structs import replace

from ..ordering.journal import by_stamp
from ..ordering.stamp import NS_PER_MS, Stamp
from . import progress
from .tag_commands import TagCommands
from .timer import Timer

#: Clocks in good order differ by much less.
FAR_AHEAD_MS = 60_000


def pull_back_stamps(timer: Timer, command: Stamp, now: int) -> None:
    """Let this command win over those that the timer has from the future."""
    newest, limit = timer.newest_stamp(), now + FAR_AHEAD_MS
    if newest is None or newest.order <= limit or command.order > limit:
        return

    def pulled(stamp: Stamp) -> Stamp:
        return _before(stamp, command)

    if old := timer.definition:
        old.planned_by, old.began_by, old.created_by, old.counted_by = map(
            pulled, (old.planned, old.began, old.created, old.counted)
        )
        old.stamp, old.ended_at = pulled(old.stamp), min(old.ended_at, now)
    timer.work.called_off_before = min(timer.work.called_off_before, now)
    timer.work.erased_by = timer.work.erased_by and pulled(timer.work.erased_by)
    if triggers := timer.triggers:
        triggers.fired = [stamp for stamp in triggers.fired if stamp.order <= limit]
        triggers.floor = triggers.floor and pulled(triggers.floor)
    progress.close_journal(timer, pulled(newest))


def pull_back_tag_commands(commands: TagCommands, command: Stamp, now: int) -> None:
    """The same for a tag, whose commands from the future would overrule every new start."""
    for each in commands:
        if each.stamp.order > now + FAR_AHEAD_MS >= command.order:
            each.stamp = _before(each.stamp, command)
    commands.sort(key=by_stamp)


def _before(stamp: Stamp, command: Stamp) -> Stamp:
    # The time of receipt stays, because `plan_from_now` tells by it that the times are wrong.
    return replace(stamp, order=min(stamp.order, command.order - 1))


def plan_from_now(timer: Timer, now: int) -> bool:
    """For a start or a resume. Says whether the timer's times were too far ahead."""
    definition, done = timer.definition, timer.progress
    if definition is None:
        return False
    if definition.schedule.window and done.deferred_until > now + FAR_AHEAD_MS:
        done.deferred_until = min(done.deferred_until, definition.schedule.next_opening(now))
    latest = max(done.reached, definition.planned.received, definition.resumed_at)
    if latest <= now + FAR_AHEAD_MS:
        return False
    done.last_due, done.passed, done.deferred_until = min(done.last_due, now), now, 0
    done.last_fired_at = done.last_fired_at and min(done.last_fired_at, now)
    definition.planned_by = replace(definition.planned, received_ns=now * NS_PER_MS)
    definition.owed, definition.resumed_at, definition.wall_reached = (), 0, 0
    if timer.next_at is not None:
        done.next_at = definition.first_at = definition.schedule.first_time(now)
    progress.close_journal(timer, timer.newest_stamp())
    return timer.live
