"""Applies any command by id to a `Timer`, through the merge."""

from collections.abc import Mapping

import msgspec

from ...errors import Invalid
from ...model.action import Action, Work
from ...model.catalog import Catalog
from ...model.commands.fields import NO_VERSION, Start, Trigger
from ...model.commands.request import Request, Status
from ...model.commands.update import add_owner_tag, check_owner, update
from ...model.masks import mask_path
from ...model.ordering.stamp import NS_PER_MS, Stamp
from ...model.timers import merge, recovery, tag_commands
from ...model.timers.tag_commands import TagCommands
from ...model.timers.timer import Timer
from ...model.timers.triggers import PendingTrigger
from ...model.views import show_timer
from ...store.timers import Row
from ..clock import Clock
from ..cluster.capabilities import Capabilities
from ..committer import TimerTransaction
from ..erasing import announce_erased, delete_erased
from ..following import update_open_runs
from ..loop import TimeSlice

#: About the most payload that the replies to one transaction show. Further requests wait.
SHOWN_BYTES = 4 * 1024 * 1024
#: The most work in one transaction. Every timer waits for it, and the rest can be parked.
WORK_SECONDS = 0.1


class FullTimers:
    def __init__(self, catalog: Catalog, capabilities: Capabilities, clock: Clock) -> None:
        self._catalog = catalog
        self._capabilities = capabilities
        self._clock = clock

    async def apply(
        self,
        tx: TimerTransaction,
        requests: list[Request],
        rows: Mapping[str, Row],
        commands: Mapping[str, TagCommands],
    ) -> list[Request]:
        """Returns the requests that have no row, or that it did not come to.

        `commands` are those for the tags that the requests give. The rows have obeyed the others.
        """
        # A modify that came before its start may have given a tag, which the start brings to life.
        early = {t for r in rows.values() if not r.timer.definition for t in r.former_tags}
        owners = {owner for each in requests if (owner := getattr(each.command, "owner", None))}
        commands = {**commands, **await tx.session.tags.commands(early | owners)}
        left, touched, given_action = [], {}, {}
        shown, time_slice = 0, TimeSlice()
        for request in requests:
            row, action = rows.get(request.id), request.action
            if row is None or shown > SHOWN_BYTES or time_slice.used_seconds > WORK_SECONDS:
                left.append(request)
                continue
            touched[request.id], timer = row, row.timer
            if request.wants_timer and timer.definition:
                shown += len(timer.payload)
            try:
                if action and action.type in self._capabilities.types_to_check:
                    assert isinstance(action, Work)
                    await self._capabilities.check(tx.session, action)
                request.status, request.error = self._apply(tx, row, request, commands), None
            except Invalid as error:
                request.reject(error)
            if action and timer.work.busy:
                given_action[request.id] = row
            if time_slice.is_over():
                await time_slice.pass_on()
        await delete_erased(tx, touched.values(), self._clock.now())
        await tx.save(touched.values())
        await update_open_runs(tx, given_action, self._catalog, self._clock.now())
        return left

    def _apply(
        self, tx: TimerTransaction, row: Row, request: Request, commands: Mapping[str, TagCommands]
    ) -> Status:
        timer, action = row.timer, request.action
        if row.obeyed:
            announce_erased(tx, timer)
            tx.announce_ending(row)
        if request.command.if_version and not _version_matches(request, timer):
            status: Status = "conflict"
        elif request.is_expired:
            status = "expired"
        else:
            if action is not None and action.has_masks and not request.hides_secrets:
                action = self._unmasked(action, timer)
            replanned = row.record is not None and _recover(timer, request, self._clock)
            status = _merge(timer, request, action, self._catalog)
            if replanned and status == "unchanged":
                status = "applied"
        if commands:
            tag_commands.obey(timer, commands)
        announce_erased(tx, timer)
        if status == "applied" and request.command.type == "start" and not _only_changed(request):
            is_gone = timer.ending == "cancelled" or timer.definition is None
            if is_gone and not _in_same_message(timer.newest_stamp(), request.stamp):
                status = "stale"  # A cancel or an erase by tag overtook it.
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
    if type(command) is not Trigger:
        new = request.instruction(stamp, action)
        if request.hides_secrets:
            # With masks on both sides, no answer can tell whether a guess at a secret is right.
            new.action = new.action and _masked(new.action, catalog)
            if timer.definition:
                timer.definition.action = _masked(timer.action, catalog)
        if type(command) is Start and command.if_exists == "update":
            return update(timer, request, new, catalog)
        if new.owner:
            check_owner(timer, request, new.owner)
        add_owner_tag(timer, new)
        return merge.apply(timer, new)
    asked = PendingTrigger(stamp, author=request.author())
    if command.since is not None and command.until is not None:
        asked.span = command.since, command.until
    status = merge.trigger(timer, asked, command.key or "")
    request.times = asked.span and asked.times and list(asked.times)
    return status


def _masked(spec: str, catalog: Catalog) -> str:
    try:
        masks = mask_path(catalog.read(spec).masks())
    except Invalid:  # Without its plug-in there is no telling which fields are secret.
        return "{}"
    return msgspec.json.encode(msgspec.json.decode(spec) | masks).decode()


def _version_matches(request: Request, timer: Timer) -> bool:
    if not request.direct:
        raise Invalid("if_version", "is for HTTP; on the bus it could arrive out of order")
    return request.command.if_version == (timer.version if timer.definition else NO_VERSION)
