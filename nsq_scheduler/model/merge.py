"""Applies commands to a timer so that the order of their arrival does not matter.

Every function changes the timer in place and takes its time from the command's stamp.
"""

from bisect import bisect, insort
from collections.abc import Mapping

from ..errors import Invalid
from ..schedules import Schedule
from . import progress
from .request import Status
from .stamp import Stamp, newer
from .timer import Definition, Edit, Part, Switch, TagOrder, Timer

MAX_WAITING_TRIGGERS = 1000


def start(timer: Timer, new: Definition, accepted: bool = False) -> Status:
    """A start that was `accepted` earlier, and has stood by, is never refused."""
    current = timer.start
    if current is not None and new.stamp == current.stamp:
        return "unchanged"
    if not newer(new.stamp, timer.floor):
        return "stale"
    if new.next_at is None and not accepted:
        _refuse_if_it_never_fires(timer, new.schedule, new.stamp)
    if current is None:
        return _install(timer, new)

    if new.keep and timer.live:
        if new.stamp < current.stamp:
            return "unchanged" if current.keep else "stale"
        _stand_by(timer, new)
        return "unchanged"
    if new.stamp > current.stamp:
        if new.keep and _still_live_at(timer, new.stamp):
            return "stale"
        timer.floor = max(current.stamp, timer.floor or current.stamp)
        return _install(timer, new)
    if current.keep and not new.keep and timer.ending in (None, "cancelled"):
        # In stamp order the `keep` start would have found this one, and given way.
        _stand_by(timer, current)
        return _install(timer, new)
    if timer.floor is None and not current.keep:
        timer.floor = new.stamp  # It counts as replaced: there was a timer before `current`.
    return "stale"


def modify(timer: Timer, edits: Mapping[Part, Edit]) -> Status:
    if (new := edits.get("schedule")) and new.schedule:
        _refuse_if_it_never_fires(timer, new.schedule, new.stamp)
    was_live = timer.live
    status: Status = "stale"
    for part, edit in edits.items():
        known = timer.held_edits.get(part) or timer.edits.get(part)
        if known and edit.stamp <= known.stamp:
            if edit.stamp == known.stamp and status == "stale":
                status = "unchanged"
        elif was_live and edit.stamp > timer.definition.stamp:
            repeated = edit.schedule == timer.schedule
            timer.edits[part] = edit
            timer.held_edits.pop(part, None)
            if part == "schedule" and not (repeated and _goes_on_when_repeated(timer)):
                progress.plan(timer)
            status = "applied"
        else:
            timer.held_edits[part] = edit
    return status if was_live else "not_found"


def cancel(timer: Timer, stamp: Stamp) -> Status:
    if newer(stamp, timer.floor):
        timer.floor = stamp
    return _cancel(timer, stamp)


def switch(timer: Timer, new: Switch) -> Status:
    """Pause or resume."""
    current = timer.switch or timer.start
    if current is not None and new.stamp < current.stamp:
        if not timer.live:
            return "not_found"
        resumed = timer.switch is not None and not timer.switch.paused
        # Orders by tag are obeyed again at every read, so they tell nothing new.
        if new.paused and not new.tag and resumed and timer.began < new.stamp:
            progress.skip_pause(timer, current.stamp.received)  # Its resume overtook it.
        return "stale"
    if not timer.live:
        timer.switch = new
        return "not_found"
    was_paused = timer.paused
    timer.switch = new
    if was_paused and not new.paused:
        progress.skip_pause(timer, new.stamp.received)
    return "unchanged" if was_paused == new.paused else "applied"


def trigger(timer: Timer, stamp: Stamp) -> Status:
    if _holds(timer.triggers, stamp) or _holds(timer.triggered, stamp):
        status: Status = "unchanged"
    elif not (newer(stamp, timer.trigger_floor) and newer(stamp, timer.cancel)):
        status = "stale"
    elif timer.start and timer.floor is None and stamp < timer.start.stamp:
        progress.forget_trigger(timer, stamp)  # As far as is known, there was no timer yet.
        status = "stale"
    else:
        if len(timer.triggers) >= MAX_WAITING_TRIGGERS:
            if timer.live:
                raise Invalid("id", f"{MAX_WAITING_TRIGGERS} triggers are waiting to fire already")
            del timer.triggers[0]
        insort(timer.triggers, stamp)
        status = "applied"
    return status if timer.live else "not_found"


def obey_tags(timer: Timer, orders: Mapping[str, TagOrder]) -> None:
    """Apply the commands given for the timer's tags. Doing so again changes nothing."""
    current = timer.start
    for tag in timer.tags:
        if order := orders.get(tag):
            tagged_at = dict(timer.tagged_at).get(tag)
            if order.ended_pause and newer(order.ended_pause, tagged_at):
                switch(timer, Switch(order.ended_pause, True, tag))
            if order.switch and newer(order.switch.stamp, tagged_at):
                switch(timer, order.switch)
            if order.cancel and newer(order.cancel, tagged_at):
                _cancel(timer, order.cancel)
            if timer.start is not current:  # The standby took over, with tags of its own.
                return obey_tags(timer, orders)


def command_tag(order: TagOrder, kind: str, tag: str, stamp: Stamp) -> Status:
    """Record a cancel, pause or resume for a tag."""
    known = order.latest(kind)
    if known and stamp <= known:
        if kind == "pause" and stamp < known and newer(stamp, order.ended_pause):
            order.ended_pause = stamp
        return "unchanged" if stamp == known else "stale"
    if kind == "cancel":
        order.cancel = stamp
    else:
        if order.switch and order.switch.paused:
            order.ended_pause = order.switch.stamp
        order.switch = Switch(stamp, kind == "pause", tag)
    return "applied"


def _install(timer: Timer, new: Definition) -> Status:
    """Make `new` the winning start."""
    old = timer.start
    if old is None and not (timer.held_edits or timer.switch or timer.triggers):
        timer.start = new
        progress.restart(timer)
        return "applied"

    was_live, began = timer.live, timer.began if old else None
    # A cancel since the timer ended means that its owner wants to begin afresh.
    remembered = old is not None and not _cancelled_since_start(timer)
    old_schedule, old_edit = old and timer.schedule, timer.edits.get("schedule")
    old_parts = old and (timer.action, timer.payload, timer.notify, timer.tags)

    timer.start = new
    _sort_edits(timer)
    if timer.standby and timer.standby.stamp <= new.stamp:
        timer.standby = None
    if not was_live and (unheard := bisect(timer.triggers, new.stamp)):
        progress.forget_trigger(timer, timer.triggers[unheard - 1])
        del timer.triggers[:unheard]
    if timer.switch and timer.switch.tag and timer.switch.tag not in new.tags:
        # A pause by tag never applied if this start, without the tag, came before it.
        timer.switch = None if timer.switch.stamp > new.stamp else timer.switch

    overtaken = old_edit is not None and timer.edits.get("schedule") is old_edit
    # A backup that is applied again must not bring back a time that has fired since.
    fired_since = new.next_at is not None and new.next_at <= timer.last_due
    repeated = timer.schedule == old_schedule and (fired_since or _goes_on_when_repeated(timer))
    if old and remembered and (overtaken or repeated):
        timer.since = began
        kept = [entry for entry in timer.tagged_at if entry[0] in new.tags]
        timer.tagged_at = (*kept, *((tag, new.stamp) for tag in new.tags if tag not in old.tags))
        timer.switch = timer.switch or Switch(old.stamp, old.paused)
        same = old_parts == (timer.action, timer.payload, timer.notify, timer.tags)
        return "unchanged" if same or not was_live else "applied"
    progress.restart(timer)
    return "applied"


def _sort_edits(timer: Timer) -> None:
    """Put in force the modifies that are newer than the winning start."""
    winner = timer.definition
    edits = timer.edits | timer.held_edits
    timer.edits = {part: edit for part, edit in edits.items() if edit.stamp > winner.stamp}
    # Older ones matter only while an older start could still unseat the winner.
    timer.held_edits = {
        part: edit for part, edit in edits.items() if winner.keep and part not in timer.edits
    }


def _goes_on_when_repeated(timer: Timer) -> bool:
    """Whether giving the timer its own schedule again leaves its progress alone."""
    schedule = timer.schedule
    if timer.next_at is not None:
        return schedule.repeats and timer.live
    return schedule.after is None and schedule.max_runs != 1


def _cancel(timer: Timer, stamp: Stamp) -> Status:
    if timer.start is None and timer.ending is None:
        timer.cancel = max(stamp, timer.cancel or stamp)
        return "not_found"
    if timer.ending in ("done", "failed") and _still_live_at(timer, stamp):
        return "stale"  # Too late: fires are final.
    if timer.start and stamp < timer.start.stamp:
        if timer.began < stamp and timer.ending != "cancelled":
            # The winning start carried on a schedule that this cancel had ended.
            progress.disown_runs(timer, stamp)
            progress.restart(timer)
        return "stale"

    timer.cancel = max(stamp, timer.cancel or stamp)
    if timer.ending == "cancelled" or (timer.ending == "done" and not progress.used_up(timer)):
        return "unchanged"
    progress.disown_runs(timer, stamp)
    timer.next_at, timer.ending, timer.ended_at = None, "cancelled", stamp.received
    standby, timer.standby = timer.standby, None
    if standby:
        start(timer, standby, accepted=True)
    return "applied"


def _still_live_at(timer: Timer, stamp: Stamp) -> bool:
    """For a timer that has ended: whether that came after `stamp`."""
    if timer.ending == "cancelled":
        return timer.cancel is not None and stamp < timer.cancel
    return stamp.received < timer.ended_at


def _cancelled_since_start(timer: Timer) -> bool:
    return timer.cancel is not None and timer.cancel > timer.definition.stamp and not timer.live


def _stand_by(timer: Timer, ignored: Definition) -> None:
    if timer.standby is None or ignored.stamp > timer.standby.stamp:
        timer.standby = ignored


def _refuse_if_it_never_fires(timer: Timer, schedule: Schedule, stamp: Stamp) -> None:
    # Registering a schedule again stays harmless once its times are over.
    repeated = timer.start is not None and schedule == timer.schedule
    if not repeated and schedule.first_time(stamp.received) is None:
        raise Invalid("schedule", "this schedule would never fire")


def _holds(stamps: list[Stamp], stamp: Stamp) -> bool:
    place = bisect(stamps, stamp)
    return place > 0 and stamps[place - 1] == stamp
