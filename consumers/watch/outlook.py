"""What a watch will fire and what it has, for people. Nothing here changes anything."""

from typing import Any

from ...engine.consumer import Host
from ...engine.threads import off_loop
from ...schedules import format_time
from ...store.watch.column import WatchedColumn
from .dates import Dates
from .ledger import Ledger, read_recent
from .memory import Claim
from .search import PAGE, STRIDE
from .subject import Subject, show_key

SHOWN_ROWS = 20


async def check(host: Host, subject: Subject, claim: Claim | None) -> str:
    """Raises Unreadable. Without a `claim` the store cannot be asked what has fired."""
    column = WatchedColumn(subject.source)
    try:
        dates = Dates(await off_loop(column.inspect), subject.rules)
        memory = (await claim.find(column)).id if claim else 0
        ledger = Ledger(host, subject, memory, column, dates, lambda *_: None)
        total, reached = 0, None
        while True:
            beside = dates.out_of_reach(host.clock.now())
            rows, reached = await off_loop(column.walk, reached, STRIDE, beside)
            for start in range(0, len(rows), PAGE):
                arrivals, _ = await ledger.foresee(rows[start : start + PAGE], bool(claim))
                total += len(arrivals)
            if reached is None:
                break
    finally:
        column.close()
    words = f"{total:,} past row{'s' * (total != 1)} will fire"
    return words if claim or not total else f"{words}, less any that fired before"


async def upcoming(host: Host, subject: Subject) -> list[dict[str, Any]]:
    """Raises Unreadable. It has a connection of its own, so a slow answer makes no fire late."""
    column = WatchedColumn(subject.source)
    try:
        dates = Dates(await off_loop(column.inspect), subject.rules)
        now, coming = host.clock.now(), {}
        for span in dates.future(now):
            for key, value in await off_loop(column.earliest_in, span, PAGE):
                try:
                    due = dates.due(value)
                except ValueError:
                    continue
                if due is not None and due > now:
                    coming[key] = due
    finally:
        column.close()
    soonest = sorted(coming, key=coming.__getitem__)[:SHOWN_ROWS]
    return [_show(key, coming[key] - subject.rules.offset, coming[key]) for key in soonest]


async def lately(host: Host, memory: int) -> list[dict[str, Any]]:
    record = await host.store.transact(lambda session: session.marks.recent(memory))
    return [
        _show(key, date, due) | {"fired_at": format_time(at)}
        for key, date, due, at in reversed(read_recent(record))
    ]


def _show(key: Any, date: int, due: int) -> dict[str, Any]:
    return {"id": show_key(key), "value": format_time(date), "due_at": format_time(due)}
