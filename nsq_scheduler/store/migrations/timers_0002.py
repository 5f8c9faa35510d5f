"""Revision 0002 for timers: new records, and an index and counts in place of the queue."""

import sqlalchemy as sa

from ..statements import Cells
from .changes import NAME, RECORD, SERIAL, Changes
from .record_0001 import convert, convert_orders

_DUE, _DONE, _FIRED = 0, 3, 8
#: The lanes that are not purged, for a timer that has a failed run.
_KEPT = {_DONE: 4, 5: 9}
_FAILED_RUN = 4
_LANES = {
    "scheduled": (_DUE, 2),
    "paused": (1,),
    "done": (_DONE, 4, _FIRED),
    "failed": (5, 9),
    "cancelled": (6,),
}
_SHORT_BYTES = 8000
#: An old record is a MessagePack map, and so begins at or above this. A new one begins below.
_OLD = b"\x80"


def upgrade_timers(changes: Changes) -> None:
    if changes.has_table("_queue"):
        # First, so that an older daemon which was frozen, and so not seen, finds no timer again.
        if not changes.has_table("_0001"):
            changes.rename_table("", "_0001")
        changes.create_table(
            "",
            sa.Column("serial", SERIAL, primary_key=True, autoincrement=False),
            sa.Column("id", NAME, nullable=False),
            sa.Column("lane", sa.SmallInteger, nullable=False),
            sa.Column("at", sa.BigInteger, nullable=False),
            sa.Column("short_record", RECORD, nullable=False),
            sa.Column("attached", sa.SmallInteger, nullable=False, server_default="0"),
            sa.Column("long_bytes", sa.Integer),
        )
        changes.create_table(
            "_long_records",
            sa.Column("serial", SERIAL, primary_key=True, autoincrement=False),
            sa.Column("record", RECORD, nullable=False),
        )
        _copy_timers(changes)
        _convert_tag_orders(changes)
        changes.drop_table("_queue")
    changes.drop_table("_0001")
    changes.create_index("", "id", "id", unique=True)
    changes.create_index("", "turn", "lane", "at")
    changes.create_table(
        "_history",
        sa.Column("id", NAME, primary_key=True),
        sa.Column("kind", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("slot", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("first", sa.BigInteger, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("entries", RECORD, nullable=False),
    )
    _count(changes)


def _copy_timers(changes: Changes) -> None:
    timers, t, q = changes.table(""), changes.table("_0001").c, changes.table("_queue").c
    long_records = changes.table("_long_records")
    last = sa.select(timers.c.serial, timers.c.id).order_by(timers.c.serial.desc()).limit(1)
    serial, copied = changes.connection.execute(last).first() or (0, b"")
    # A one-shot that had fired was marked only in the queue.
    fired = sa.select(q.fired_at).where(t.lane == _DUE, q.lane == _DONE, q.at == t.at, q.id == t.id)
    r = changes.table("_runs").c
    failing = sa.select(r.id).where(r.timer_id == t.id, r.state == _FAILED_RUN).limit(1)
    query = sa.select(
        t.id, t.lane, t.at, t.record, fired.scalar_subquery(), failing.scalar_subquery()
    )
    for page in changes.pages("timers", query.where(t.id > copied), t.id, t.record):
        short: list[Cells] = []
        long: list[Cells] = []
        records: list[Cells] = []
        for key, lane, at, old, fired_at, failed_run in page:
            if fired_at:
                lane, at = _DONE if failed_run else _FIRED, fired_at
            # Only in the lane for fired timers does reading replay the fire.
            record = convert(old, bool(failed_run), fired_at if failed_run else None)
            serial += 1
            cells = serial, key, _KEPT.get(lane, lane) if failed_run else lane, at
            # Each counts as `attached`, so that a purge looks for its tags.
            if len(record) > _SHORT_BYTES:
                long.append((*cells, record[:1], 1, len(record)))
                records.append((serial, record))
            else:
                short.append((*cells, record, 1))
        changes.write(timers, timers.columns.keys()[:6], short)
        changes.write(timers, timers.columns.keys(), long)
        changes.write(long_records, ("serial", "record"), records)


def _convert_tag_orders(changes: Changes) -> None:
    orders = changes.table("_tag_orders")
    c = orders.c
    query = sa.select(orders).where(c.record >= _OLD)
    for page in changes.pages("tags", query, c.tag, c.record):
        rows = [(*row[:-1], convert_orders(row.tag.decode(), row.record)) for row in page]
        changes.write(orders, orders.columns.keys(), rows, update=("record",))


def _count(changes: Changes) -> None:
    columns = [sa.Column(state, sa.BigInteger, nullable=False) for state in _LANES]
    changes.create_table("_counts", sa.Column("id", SERIAL, primary_key=True), *columns)
    counts, lane, run = (
        changes.table("_counts"),
        changes.table("").c.lane,
        changes.connection.execute,
    )
    by_lane = dict(run(sa.select(lane, sa.func.count()).group_by(lane)).all())
    totals = {state: sum(by_lane.get(n, 0) for n in lanes) for state, lanes in _LANES.items()}
    run(counts.delete())
    run(counts.insert().values(totals))
