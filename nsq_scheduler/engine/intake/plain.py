"""Starts, resets and cancels plain timers. A test holds it to the same results as `full`."""

from collections.abc import Collection, Mapping

from ...model.catalog import Catalog
from ...model.commands.request import Request
from ...model.timers.plain import ON_THE_BUS, Plain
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
        not_plain: Collection[str],
    ) -> list[Request]:
        """Returns the requests that need the merge. `stored` are the timers that exist."""
        rows: dict[str, PlainRow | None] = {}
        if stored:
            found, full = await tx.session.timers.as_plain(stored)
            rows = {each[1].decode(): None for each in full} | {row.id: row for row in found}
        new: dict[str, Plain] = {}
        changed: list[PlainRow] = []
        rest, now_ns, has_events = [], self._clock.latest_ns(), tx.has_all_events
        for request in requests:
            name, plain, action = request.id, request.plain, request.action
            if name in not_plain or (action and action.type in self._types_to_check):
                plain = None
            elif name in rows:
                row = rows[name]
                if row and (plain := _apply_to(row.plain, request, now_ns)):
                    row.plain = plain
                    changed.append(row)
                else:
                    plain = None
            elif plain and not (commands and has_later_command(plain.stamp, plain.tags, commands)):
                new[name] = plain
            else:
                plain = None
            if plain is None:
                rest.append(request)
                continue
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
        author = request.author()
        plain.cancel = request.stamp, None if author is ON_THE_BUS else author
        return plain
    return None
