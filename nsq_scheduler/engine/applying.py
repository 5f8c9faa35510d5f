"""Applies a batch of requests in one transaction."""

from ..errors import Invalid
from ..model import merge
from ..model.action import Action, Work
from ..model.commands import Control, Modify, Start
from ..model.request import Request, Status
from ..model.stamp import Stamp
from ..model.timer import Definition, Edit, Part, Switch, TagOrder, Timer
from ..model.views import show_timer
from ..store import tags, timers
from ..store.timers import Row
from .change import SLICE, Change
from .loop import Turn
from .presence import Presence


async def apply_by_tag(change: Change, requests: list[Request]) -> None:
    tx = change.tx
    names = [request.tag for request in requests]
    await tags.close_gate(tx)
    orders = await tags.read_orders(tx, set(names))
    changed = {}
    for name, request in zip(names, requests, strict=True):
        order = orders.setdefault(name, TagOrder())
        stamp = request.stamp
        if request.direct and request.command.sent_at is None:
            stamp = stamp.later_than(order.latest(request.command.type))
        request.status = merge.command_tag(order, request.command.type, name, stamp)
        if request.status != "unchanged":
            changed[name] = order
    await tags.write_orders(tx, changed, change.context.clock.now())
    change.after_commit(change.context.tag_ordered.set)


async def apply_by_id(change: Change, presence: Presence, requests: list[Request]) -> list[Request]:
    """Returns the requests whose timers did not fit in this batch."""
    tx = change.tx
    new_tags = {
        tag
        for r in requests
        if type(r.command) is Start and r.command.tags
        for tag in r.command.tags
    }
    if new_tags:
        await tags.pass_gate(tx)  # Before any row lock, or it could deadlock with an order.
    rows = await timers.lock(tx, [request.id for request in requests])
    # A start may bring tags with orders, and a cancel may let in a standby that has some.
    standbys = [row.timer.standby for row in rows.values() if row.timer.standby]
    orders = await tags.read_orders(tx, new_tags.union(*(start.tags for start in standbys)))

    fitting = [request for request in requests if request.id in rows]
    turn = Turn()
    for start in range(0, len(fitting), SLICE):
        await tx.send()
        touched = {}
        for request in fitting[start : start + SLICE]:
            if turn.is_over():
                await turn.pass_on()
            row = touched[request.id] = rows[request.id]
            action = request.action
            try:
                if action is not None and isinstance(action, Work):
                    await presence.check_offered(tx, action)
                request.status, request.error = _apply(change, row, request, orders), None
            except Invalid as error:
                request.status, request.error = "rejected", error.bare()
        await change.save(touched.values())
    return [request for request in requests if request.id not in rows]


def _apply(change: Change, row: Row, request: Request, orders: dict[str, TagOrder]) -> Status:
    timer, action = row.timer, request.action
    if row.obeyed:
        change.announce_ending(row)
    if action is not None and action.has_masks:
        action = _unmasked(change, action, timer)
    status = _merge(timer, request, action)
    if orders:
        merge.obey_tags(timer, orders)
    if status == "applied" and request.command.type == "start":
        if timer.ending == "cancelled" and not _in_same_message(timer.cancel, request.stamp):
            status = "stale"  # A cancel by tag overtook it.
        else:
            row.ending = None
            change.announce(timer, "timer:started", request.stamp.received)
    if timer.ending != row.ending:
        change.announce_ending(row)
    if request.wants_timer:
        request.timer = show_timer(timer, change.context.catalog)
    return status


def _in_same_message(one: Stamp | None, other: Stamp) -> bool:
    return one is not None and (one.received_ns, one.source) == (other.received_ns, other.source)


def _unmasked(change: Change, action: Action, timer: Timer) -> Action:
    catalog = change.context.catalog
    try:
        fields = action.unmask(catalog.read(timer.action) if timer.start else None)
        return catalog.with_fields(action, fields)
    except Invalid as error:
        raise error.under("action") from None


def _merge(timer: Timer, request: Request, action: Action | None) -> Status:
    command = request.command
    stamp = request.stamp
    if request.direct and command.sent_at is None:
        newest = timer.newest_stamp()
        # A command by tag is stored first, even if it comes later in the same array.
        if not (newest and _in_same_message(newest, stamp) and newest.position > stamp.position):
            stamp = stamp.later_than(newest)
    match command:
        case Start():
            assert action is not None
            definition = Definition(
                stamp,
                command.schedule,
                action.spec,
                request.payload,
                command.notify or "",
                tuple(dict.fromkeys(command.tags)) if command.tags else (),
                bool(command.paused),
                command.if_exists == "keep",
            )
            if command.restore:
                definition.next_at, definition.runs = command.restore.next_at, command.restore.runs
            return merge.start(timer, definition)
        case Control(type="cancel"):
            return merge.cancel(timer, stamp)
        case Control():
            return merge.switch(timer, Switch(stamp, command.type == "pause"))
        case Modify():
            edits: dict[Part, Edit] = {}
            if command.schedule:
                edits["schedule"] = Edit(stamp, schedule=command.schedule)
            if action:
                edits["action"] = Edit(stamp, action.spec, request.payload)
            if "notify" in command.model_fields_set:
                edits["notify"] = Edit(stamp, command.notify or "")
            return merge.modify(timer, edits)
        case _:
            return merge.trigger(timer, stamp)
