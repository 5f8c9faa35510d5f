"""Starts, resets and cancels plain timers. A test holds it to the same results as `full`."""

from collections.abc import Mapping

from ...model.catalog import Catalog
from ...model.commands.request import Request
from ...model.timers.plain import Plain
from ...model.timers.tag_commands import TagCommands
from ...model.views import show_timer
from ...store.timers import PlainRow, Stored
from ...store.timers.reads import has_later_command
from ..clock import Clock
from ..cluster.capabilities import Capabilities
from ..committer import TimerTransaction


class PlainTimers:
    def __init__(self, catalog: Catalog, capabilities: Capabilities, clock: Clock) -> None:
        self._catalog = catalog
        self._clock = clock
        self._types_to_check = capabilities.types_to_check

    async def apply(
        self,
        tx: TimerTransaction,
        requests: list[Request],
        stored: list[Stored],
        commands: Mapping[str, TagCommands],
        not_plain: set[str],
    ) -> list[Request]:
        """Returns the requests that need the merge. `stored` are the timers that exist."""
        found, full = await tx.session.timers.as_plain(stored) if stored else ((), ())
        rows = {row.id: row for row in found}
        not_plain = not_plain.union([each[1].decode() for each in full])
        if types := self._types_to_check:
            not_plain.update([r.id for r in requests if r.action and r.action.type in types])
        new: dict[str, Plain] = {}
        changed: list[PlainRow] = []
        rest, now_ns, has_events = [], self._clock.latest_ns(), tx.has_all_events
        for request in requests:
            name, plain = request.id, request.plain
            if name in not_plain:
                plain = None
            elif name in rows:
                plain = _apply_to(rows[name].plain, request, now_ns)
            elif commands and plain and has_later_command(plain.stamp, plain.tags, commands):
                plain = None
            if plain is None:
                rest.append(request)
                continue
            if name in rows:
                changed.append(PlainRow(name, plain, rows[name].stored))
            else:
                new[name] = plain
            request.status = "applied"
            if request.wants_timer and len(plain.payload) <= request.max_shown_bytes:
                request.timer = show_timer(plain.timer(name), self._catalog)
            if has_events:
                event = "timer:cancelled" if plain.cancel else "timer:started"
                tx.announce_id(name, "", event, request.stamp.received)
        await tx.save_plain(new, changed)
        return rest


def _apply_to(plain: Plain, request: Request, now_ns: int) -> Plain | None:
    """What a command makes of a live plain timer, or None if only the merge can tell."""
    # A timer from the future was stored by a wrong clock, and the merge repairs it.
    if request.stamp <= plain.stamp or plain.stamp.received_ns > now_ns:
        return None
    if request.plain:
        return plain.reset(request.plain)
    if request.command.type == "cancel" and not request.command.if_version:
        plain.cancel = request.stamp, request.signature()
        return plain
    return None
