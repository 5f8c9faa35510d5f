"""The runs of revision 0001, moved to a table with the payload apart and columns to filter by."""

from hashlib import blake2b
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

from ...model.runs.run import Route
from ..runs.keys import limiter_of, line_of, placement_of
from ..statements import Cells
from .changes import NAME, RECORD, SERIAL, TEXT, Changes

_WAITING, _RUNNING, _RETRYING = 0, 2, 7
_OVER = (3, 5, 6)


def move_runs(changes: Changes) -> None:
    if changes.has_table("_runs") and changes.has_column("_runs", "route"):
        if changes.dialect == "sqlite":  # There an index's name is not the table's own.
            op.drop_index(f"{changes.prefix}_runs_timer")
        op.rename_table(f"{changes.prefix}_runs", f"{changes.prefix}_old_runs")
    _create_tables(changes)
    if changes.has_table("_old_runs"):
        old, new, wakeups = map(changes.table, ("_old_runs", "_runs", "_run_turns"))
        for page in changes.pages("runs", sa.select(old), old.c.id, old.c.job):
            moved = [_move(row) for row in page]
            changes.write(new, new.columns.keys(), [cells for cells, _ in moved], ["state"])
            # A wake-up too many, as after a crash, does no harm.
            waiting = [wakeup for _, wakeup in moved if wakeup]
            changes.write(wakeups, ("at", "placement", "route"), waiting, [])
        changes.drop_table("_old_runs")


def _create_tables(changes: Changes) -> None:
    def column(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False)

    def serial() -> sa.Column[Any]:
        return sa.Column("id", SERIAL, primary_key=True)

    changes.create_table(
        "_runs",
        serial(),
        column("timer_id", NAME),
        column("state", sa.SmallInteger),
        *map(column, ("line", "at", "dated")),
        *(column(name, sa.Integer) for name in ("attempts", "size")),
        column("node", NAME),
        *(column(name, TEXT) for name in ("target", "error")),
        *(column(name, RECORD) for name in ("job", "payload")),
        sqlite_autoincrement=True,
    )
    changes.create_index("_runs", "line", "line", "at", "id", "size")
    changes.create_index("_runs", "timer", "timer_id", "state")
    changes.create_index("_runs", "dated", "state", "dated", "id")
    changes.create_table(
        "_run_turns",
        serial(),
        *map(column, ("at", "placement")),
        column("route", RECORD),
        sqlite_autoincrement=True,
    )
    changes.create_index("_run_turns", "at", "at", "placement")
    changes.create_table(
        "_run_gates",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        *map(column, ("last_start_us", "held_until", "expires_at")),
    )
    changes.create_index("_run_gates", "expiry", "expires_at")
    changes.create_table("_run_orders", serial(), column("record", RECORD))


def _move(row: Any) -> tuple[Cells, Cells | None]:
    """The new row, and its wake-up if it waits."""
    state, dated = row.state, row.at
    try:
        job = msgspec.msgpack.decode(row.job)
        route, payload, forgiven = (
            Route(*job["route"]),
            job["fire"]["payload"],
            job.get("forgiven", 0),
        )
        history = [
            [each["node"], each["started_at"], each.get("finished_at")]
            + [each.get(name, "") for name in ("error", "output")]
            for each in job.get("history", ())
        ]
        tried = history[forgiven - row.attempts :] if row.attempts > forgiven else []
        record = msgspec.msgpack.encode(
            [
                job["fire"] | {"payload": b""},
                "" if state in _OVER else job["action"],
                route,
                job.get("generation", 0),
                blake2b(payload, digest_size=8).digest(),
                forgiven,
                tried[0][1] if tried else 0,
                history,
            ]
        )
    except (ValueError, LookupError, TypeError):  # Damaged. It fails when it is next looked at.
        route, payload, record, history, tried = Route(""), b"", row.job, [], []
    line, wakeup = 0, None
    if state == _WAITING:
        line = line_of(route)
        wakeup = row.at, placement_of(route.role, route.node), msgspec.msgpack.encode(route)
        if tried:
            state, dated = _RETRYING, tried[-1][2] or dated
    elif state == _RUNNING:
        line, dated = limiter_of(route.limit_key), tried[-1][1] if tried else dated
    numbers = state, line, row.at, dated, row.attempts, len(payload)
    texts = (
        text.encode() for text in (route.node, route.target, history[-1][3] if history else "")
    )
    return (
        row.id,
        row.timer_id,
        *numbers,
        *texts,
        record,
        b"" if state in _OVER else payload,
    ), wakeup
