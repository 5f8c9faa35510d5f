"""Applies a batch of requests in one transaction."""

from ...errors import Contended, Invalid
from ...model.action import Action, Work
from ...model.catalog import Catalog
from ...model.commands.fields import NO_VERSION, Modify, Start, Trigger
from ...model.commands.request import Request, Status
from ...model.commands.update import update
from ...model.ordering.stamp import NS_PER_MS, Stamp
from ...model.timers import merge, recovery, tag_commands
from ...model.timers.tag_commands import TagCommands
from ...model.timers.timer import Timer
from ...model.timers.triggers import PendingTrigger
from ...model.views import show_timer
from ...store.timers import Row
from ..clock import Clock
from ..cluster.capabilities import Capabilities
from ..committer import SAVE_SLICE_TIMERS, TimerTransaction
from ..following import update_open_runs
from ..loop import TimeSlice

#: About the most payload that the replies to one transaction show. Further requests wait.
SHOWN_BYTES = 4 * 1024 * 1024


class Applier:
    def __init__(self, catalog: Catalog, capabilities: Capabilities, clock: Clock) -> None:
        self._catalog = catalog
        self._capabilities = capabilities
        self._clock = clock

    async def by_tag(
        self, tx: TimerTransaction, requests: list[Request], arriving: set[str]
    ) -> None:
        """`arriving` are the tags that other requests of the batch give to timers."""
        session = tx.session
        names = [request.tag for request in requests]
        # It costs a read for each tag, so only for those who will hear the answer.
        unused = {r.tag for r in requests if r.direct or r.command.reply_to} - arriving
        unused -= await session.tags.in_use(unused)
        await session.tags.close_gate()
        unused -= await session.tags.in_use(unused)  # The gate waits for starts to commit.
        orders = await session.tags.read_orders(set(names))
        changed = {}
        for name, request in zip(names, requests, strict=True):
            known, order = orders.setdefault(name, []), request.instruction(request.stamp, None)
            recovery.pull_back_orders(known, order.stamp, self._clock.latest_ns() // NS_PER_MS)
            if request.direct and request.command.sent_at is None:
                order.stamp = order.stamp.later_than(tag_commands.latest(known, order.kind))
            request.status = tag_commands.add(known, order)
            if request.status != "unchanged":
                changed[name] = known
            if name in unused:
                request.status = "not_found"  # It is stored even so: it may have overtaken a start.
        await session.tags.write_orders(changed, self._clock.now())
        tx.after_commit(tx.wakeups.tag_ordered.set)

    async def all_by_id(self, tx: TimerTransaction, requests: list[Request]) -> None:
        """Raises Contended if another transaction holds one of the timers."""
        while requests:
            left = await self.by_id(tx, requests)
            if len(left) == len(requests):
                raise Contended(f"another transaction holds the timer {left[0].id!r}")
            requests = left

    async def by_id(self, tx: TimerTransaction, requests: list[Request]) -> list[Request]:
        """Returns the requests whose timers are locked, or did not fit in this batch."""
        session = tx.session
        new_tags = tags_given(requests)
        if new_tags:
            # Before any row lock, or it could deadlock with an order.
            await session.tags.pass_gate()
        rows = await session.timers.lock(
            [request.id for request in requests],
            skip_held=True,
            likely_new=[request.id for request in requests if type(request.command) is Start],
        )
        # A timer has obeyed the orders for the tags that it was stored with.
        orders = await session.tags.read_orders(new_tags)

        fitting, left, shown = [], [], 0
        for request in requests:
            if request.id not in rows or shown > SHOWN_BYTES:
                left.append(request)
                continue
            fitting.append(request)
            if request.wants_timer and (definition := rows[request.id].timer.definition):
                shown += len(definition.payload)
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
                        await self._capabilities.check(session, action)
                    request.status, request.error = self._apply(tx, row, request, orders), None
                except Invalid as error:
                    request.reject(error)
            await tx.save(touched.values())
        busy = {r.id: rows[r.id] for r in fitting if r.action and rows[r.id].timer.work.busy}
        await update_open_runs(tx, busy, self._catalog, self._clock.now())
        return left

    def _apply(
        self, tx: TimerTransaction, row: Row, request: Request, orders: dict[str, TagCommands]
    ) -> Status:
        timer, action = row.timer, request.action
        if row.obeyed:
            tx.announce_ending(row)
        if request.command.if_version and not _version_matches(request, timer):
            status: Status = "conflict"
        else:
            if action is not None and action.has_masks:
                action = self._unmasked(action, timer)
            replanned = row.record is not None and _recover(timer, request, self._clock)
            status = _merge(timer, request, action, self._catalog)
            if replanned and status == "unchanged":
                status = "applied"
        if orders:
            tag_commands.obey(timer, orders)
        if status == "applied" and request.command.type == "start" and not _only_changed(request):
            if timer.ending == "cancelled" and not _in_same_message(
                timer.newest_stamp(), request.stamp
            ):
                status = "stale"  # A cancel by tag overtook it.
            else:
                row.ending = None
                tx.announce(timer, "timer:started", request.stamp.received)
        if timer.ending != row.ending:
            tx.announce_ending(row)
        if request.wants_timer and not (
            timer.definition and len(timer.payload) > request.max_shown_bytes
        ):
            request.timer = show_timer(timer, self._catalog)
        return status

    def _unmasked(self, action: Action, timer: Timer) -> Action:
        catalog = self._catalog
        try:
            fields = action.unmask(catalog.read(timer.action) if timer.definition else None)
            return catalog.with_fields(action, fields)
        except Invalid as error:
            raise error.under("action") from None


def tags_given(requests: list[Request]) -> set[str]:
    return {
        tag
        for r in requests
        if (type(r.command) is Start or type(r.command) is Modify) and r.command.tags
        for tag in r.command.tags
    }


def _only_changed(request: Request) -> bool:
    """Whether it is an `update` that became a modify or a cancel."""
    changes = request.changes
    return changes is not None and ("state" not in changes or changes["state"][1] == "cancelled")


def _in_same_message(one: Stamp | None, other: Stamp) -> bool:
    return one is not None and (one.received_ns, one.source) == (other.received_ns, other.source)


def _recover(timer: Timer, request: Request, clock: Clock) -> bool:
    """Whether the timer was planned anew, having been stored while a clock ran ahead."""
    # While the clocks disagree, `now()` may be far behind, and to plan from it would fire early.
    now = clock.latest_ns() // NS_PER_MS
    recovery.pull_back_stamps(timer, request.stamp, now)
    return request.command.type in ("start", "resume") and recovery.plan_from_now(timer, now)


def _merge(timer: Timer, request: Request, action: Action | None, catalog: Catalog) -> Status:
    command = request.command
    stamp = request.stamp
    if request.direct and command.sent_at is None:
        newest = timer.newest_stamp()
        # A command by tag is stored first, even if it comes later in the same array.
        if not (newest and _in_same_message(newest, stamp) and newest.position > stamp.position):
            stamp = stamp.later_than(newest)
    if type(command) is Start and command.if_exists == "update":
        return update(timer, request, request.instruction(stamp, action), catalog)
    if type(command) is not Trigger:
        return merge.apply(timer, request.instruction(stamp, action))
    asked = PendingTrigger(stamp, author=request.author())
    if command.since is not None and command.until is not None:
        asked.span = command.since, command.until
    status = merge.trigger(timer, asked, command.key or "")
    request.times = asked.span and asked.times and list(asked.times)
    return status


def _version_matches(request: Request, timer: Timer) -> bool:
    if not request.direct:
        raise Invalid("if_version", "is for HTTP; the bus keeps no order to check it against")
    return request.command.if_version == (timer.version if timer.definition else NO_VERSION)
