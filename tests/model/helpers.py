"""Commands for one timer, applied straight to the merge. Times are seconds after T0."""

import json

from nsq_scheduler.model.ordering.instruction import Author, Instruction
from nsq_scheduler.model.ordering.stamp import Stamp
from nsq_scheduler.model.timers import merge, progress, record
from nsq_scheduler.model.timers.triggers import PendingTrigger
from nsq_scheduler.schedules import read_schedule

T0 = 1_800_000_000_000
HOUR = 3_600_000


def stamp(seconds):
    at = T0 + round(seconds * 1000)
    return Stamp(at, at * 1_000_000, b"", 0)


def instruction(second, kind, schedule=None, message=None, **parts):
    if schedule:
        parts["schedule"] = read_schedule(json.dumps(schedule))
    if message is not None:
        parts |= {"action": "{}", "payload": b"%d" % message}
    return Instruction(stamp(second), kind, author=Author(), **parts)


def start(timer, second, schedule, message=0, keep=False, **parts):
    kind = "keep" if keep else "start"
    return merge.apply(timer, instruction(second, kind, schedule, message, **parts))


def modify(timer, second, schedule=None, **parts):
    return merge.apply(timer, instruction(second, "modify", schedule, **parts))


def pause(timer, second):
    return modify(timer, second, paused=True)


def resume(timer, second):
    return modify(timer, second, paused=False)


def cancel(timer, second):
    return merge.apply(timer, instruction(second, "cancel"))


def trigger(timer, second, span=None, key=""):
    span = span and tuple(stamp(each).received for each in span)
    return merge.trigger(timer, PendingTrigger(stamp(second), span=span), key)


def fire(timer, second):
    now = stamp(second).received
    fires = progress.take_due(timer, now, now, 10_000) if timer.live else []
    progress.finish_if_idle(timer, now)
    return fires


def due_seconds(fires):
    return [(each.due_at - T0) / 1000 for each in fires]


def stored(timer):
    return record.decode(timer.id, record.encode(timer))
