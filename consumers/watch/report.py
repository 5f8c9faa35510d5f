"""What a watch will fire and has fired, for `check` and the API. It only reads."""

from contextlib import closing
from typing import Any

from ...engine.consumer import Host
from ...engine.threads import off_loop
from ...schedules import format_time
from ...schedules.units import DAY, HOUR, MINUTE
from ...store.watch.column import Cell, Span, WatchedColumn
from .dates import Dates
from .lease import Lease
from .poller import BATCH_ROWS, LARGE_SCAN_ROWS, batches
from .reconciler import Reconciler
from .watch import Watch, show_key

SHOWN_ROWS = 20
#: The next dates are looked for within each of these periods, until there are enough.
PERIODS_MS = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, 2 * DAY)
MAX_PERIOD_ROWS = 5000


async def check(host: Host, watch: Watch, lease: Lease | None) -> str:
    """Raises Unreadable. `lease` is None if the store cannot be asked what has fired."""
    with closing(WatchedColumn(watch.source)) as column:
        dates = Dates(await off_loop(column.inspect), watch.rules)
        marks_id = (await lease.find(column)).id if lease else 0
        reconciler = Reconciler(host, watch, marks_id, column, dates, lambda *_: None)
        total, cursor = 0, None
        while True:
            excluded = dates.not_due_by(host.clock.now())
            rows, cursor = await off_loop(column.scan, cursor, LARGE_SCAN_ROWS, excluded)
            for batch in batches(rows):
                total += len(await reconciler.due_rows(batch, use_marks=bool(lease)))
            if cursor is None:
                break
    words = f"{total:,} past row{'s' * (total != 1)} will fire"
    return words if lease or not total else f"{words}, less any that fired before"


async def next_rows(watch: Watch, dates: Dates, now: int) -> list[dict[str, Any]]:
    """Raises Unreadable. It has a connection of its own, so a slow answer makes no fire late.

    Text with UTC offsets does not sort by time, so past rows can lie among the next ones. Asking
    for a short period keeps those few. A day ahead, no offset can make a row a past one.
    """
    since, offset = watch.rules.since, watch.rules.offset
    start = now if since is None else max(now, since + offset)
    found: dict[Cell, int] = {}

    async def read(spans: list[Span], limit: int) -> None:
        for key, value in await off_loop(column.earliest_in, spans, limit):
            if (due := dates.due_or_none(value)) is not None and due > now:
                found[key] = due

    with closing(WatchedColumn(watch.source)) as column:
        await off_loop(column.inspect)
        for period in PERIODS_MS:
            await read(dates.spans(start, start + period), MAX_PERIOD_ROWS)
            if sum(due <= start + period for due in found.values()) >= SHOWN_ROWS:
                break
        else:
            for low in dates.ends_of_past(start + DAY):
                await read([Span(low, None)], BATCH_ROWS)
    soonest = sorted(found, key=found.__getitem__)[:SHOWN_ROWS]
    return [_show(key, found[key] - offset, found[key]) for key in soonest]


async def recent_fires(host: Host, marks_id: int) -> list[dict[str, Any]]:
    fires = await host.store.transact(lambda session: session.marks.recent(marks_id))
    return [
        _show(key, date, due) | {"fired_at": format_time(at)}
        for key, date, due, at in reversed(fires)
    ]


def _show(key: Any, date: int, due: int) -> dict[str, Any]:
    return {"id": show_key(key), "value": format_time(date), "due_at": format_time(due)}
