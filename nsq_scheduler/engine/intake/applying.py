"""Applies a batch of requests in one transaction."""

from ...errors import Invalid
from ...model import merge
from ...model.action import Action, Work
from ...model.catalog import Catalog
from ...model.commands import Control, Modify, Start
from ...model.request import Request, Status
from ...model.stamp import Stamp
from ...model.timer import Definition, Edit, Part, Switch, TagOrder, Timer
from ...model.views import show_timer
from ...store.timers import Row
from ..clock import Clock
from ..cluster.offers import Offers
from ..committer import SAVE_SLICE_TIMERS, TimerTransaction
from ..loop import TimeSlice


class Applier:
    def __init__(self, catalog: Catalog, offers: Offers, clock: Clock) -> None:
        self._catalog = catalog
        self._offers = offers
        self._clock = clock

    async def by_tag(self, tx: TimerTransaction, requests: list[Request]) -> None:
        session = tx.session
        names = [request.tag for request in requests]
        await session.tags.close_gate()
        orders = await session.tags.read_orders(set(names))
        changed = {}
        for name, request in zip(names, requests, strict=True):
            order = orders.setdefault(name, TagOrder())
            stamp = request.stamp
            if request.direct and request.command.sent_at is None:
                stamp = stamp.later_than(order.latest(request.command.type))
            request.status = merge.command_tag(order, request.command.type, name, stamp)
            if request.status != "unchanged":
                changed[name] = order
        await session.tags.write_orders(changed, self._clock.now())
        tx.after_commit(tx.wakeups.tag_ordered.set)

    async def by_id(self, tx: TimerTransaction, requests: list[Request]) -> list[Request]:
        """Returns the requests whose timers did not fit in this batch."""
        session = tx.session
        new_tags = {
            tag
            for r in requests
            if type(r.command) is Start and r.command.tags
            for tag in r.command.tags
        }
        if new_tags:
            await (
                session.tags.pass_gate()
            )  # Before any row lock, or it could deadlock with an order.
        rows = await session.timers.lock([request.id for request in requests])
        # A start may bring tags with orders, and a cancel may let in a standby that has some.
        standbys = [row.timer.standby for row in rows.values() if row.timer.standby]
        orders = await session.tags.read_orders(new_tags.union(*(start.tags for start in standbys)))

        fitting = [request for request in requests if request.id in rows]
        time_slice = TimeSlice()
        for start in range(0, len(fitting), SAVE_SLICE_TIMERS):
            await session.send()
            touched = {}
            for request in fitting[start : start + SAVE_SLICE_TIMERS]:
                if time_slice.is_over():
                    await time_slice.pass_on()
                row = touched[request.id] = rows[request.id]
                action = request.action
                try:
                    if action is not None and isinstance(action, Work):
                        await self._offers.check(session, action)
                    request.status, request.error = self._apply(tx, row, request, orders), None
                except Invalid as error:
                    request.status, request.error = "rejected", error.bare()
            await tx.save(touched.values())
        return [request for request in requests if request.id not in rows]

    def _apply(
        self, tx: TimerTransaction, row: Row, request: Request, orders: dict[str, TagOrder]
    ) -> Status:
        timer, action = row.timer, request.action
        if row.obeyed:
            tx.announce_ending(row)
        if action is not None and action.has_masks:
            action = self._unmasked(action, timer)
        status = _merge(timer, request, action)
        if orders:
            merge.obey_tags(timer, orders)
        if status == "applied" and request.command.type == "start":
            if timer.ending == "cancelled" and not _in_same_message(timer.cancel, request.stamp):
                status = "stale"  # A cancel by tag overtook it.
            else:
                row.ending = None
                tx.announce(timer, "timer:started", request.stamp.received)
        if timer.ending != row.ending:
            tx.announce_ending(row)
        if request.wants_timer:
            request.timer = show_timer(timer, self._catalog)
        return status

    def _unmasked(self, action: Action, timer: Timer) -> Action:
        catalog = self._catalog
        try:
            fields = action.unmask(catalog.read(timer.action) if timer.start else None)
            return catalog.with_fields(action, fields)
        except Invalid as error:
            raise error.under("action") from None


def _in_same_message(one: Stamp | None, other: Stamp) -> bool:
    return one is not None and (one.received_ns, one.source) == (other.received_ns, other.source)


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
