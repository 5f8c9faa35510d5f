"""The tables of runs, from revision 0002 to 0003."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
import sqlalchemy as sa

from ...model.runs.run import Route
from ..runs.keys import limiter_of
from ..statements import Cells
from .changes import NAME, RECORD, SERIAL, TEXT, Changes

_FAILED = 4
_OVER = (3, 5, 6, 9)
_PATH_KEPT = 1000
_BATCH_RUNS = 100


def upgrade_runs(changes: Changes) -> None:
    _rename(changes, "_run_turns", "_run_wakeups", "at")
    changes.add_column("_run_wakeups", _column("behind", sa.BigInteger, "0"))
    changes.create_index("_run_wakeups", "queue", "behind", "at", "placement")

    _rename(changes, "_run_gates", "_run_limiters", "expiry")
    changes.add_column("_run_limiters", _column("error", TEXT, "x''"))
    changes.create_index("_run_limiters", "expiry", "expires_at")
    changes.create_index("_run_limiters", "hold", "held_until")
    limiters = changes.table("_run_limiters")
    cause = sa.literal_column(f"x'{b'the receiver asked for a wait'.hex()}'", TEXT)
    changes.connection.execute(
        sa.update(limiters).where(limiters.c.held_until > 0).values(error=cause)
    )

    changes.add_column("_runs", _column("limiter", sa.BigInteger, "0"))
    changes.add_column("_runs", _column("path", TEXT, "x''"))
    changes.add_column("_runs", _column("backfill", sa.SmallInteger, "0"))
    changes.create_index("_runs", "of_timer", "timer_id", "state", "dated", "id")
    changes.drop_index("_runs", "timer")
    _fill_runs(changes)
    _move_bulk_actions(changes)


def _column(name: str, kind: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default and sa.text(default))


def _rename(changes: Changes, old: str, new: str, index: str) -> None:
    if changes.has_table(old):
        changes.drop_index(old, index)
        changes.rename_table(old, new)


def _fill_runs(changes: Changes) -> None:
    """Runs that are over have no action left to take a path from, and need nothing else."""
    runs = changes.table("_runs")
    c = runs.c
    filled = "limiter", "path", "backfill", "job"
    # Every row exists, so these are never stored. An insert must still name them.
    numbers = "state", "line", "at", "dated", "attempts", "size"
    texts = "timer_id", "node", "target", "error", "payload"
    blanks = (0,) * len(numbers) + (b"",) * len(texts)
    for page in changes.pages(
        "runs", sa.select(c.id, c.job).where(c.state.not_in(_OVER)), c.id, c.job
    ):
        rows = []
        for run_id, job in page:
            with suppress(ValueError, LookupError, TypeError):  # A damaged run fails when leased.
                rows.append((run_id, *_filled(job), *blanks))
        changes.write(runs, ("id", *filled, *numbers, *texts), rows, filled)


def _filled(record: bytes) -> Cells:
    job = msgspec.msgpack.decode(record)[:8]
    fire, action, route = job[0], msgspec.json.decode(job[1]), Route(*job[2])
    path = (urlsplit(action["url"]).path or "/")[:_PATH_KEPT] if route.type == "http" else ""
    record = msgspec.msgpack.encode([*job, path])
    return limiter_of(route.limit_key), path.encode(), int(fire.get("backfill", 0)), record


def _move_bulk_actions(changes: Changes) -> None:
    """One was a filter and a span of runs. Now it is the ids of those runs, in batches."""
    columns = _column("timer_id", NAME), _column("at", sa.BigInteger), _column("record", RECORD)
    changes.create_table("_run_bulk", sa.Column("id", SERIAL, primary_key=True), *columns)
    changes.create_index("_run_bulk", "at", "at", "id")
    changes.create_index("_run_bulk", "timer", "timer_id")
    if not changes.has_table("_run_orders"):
        return
    old, new, run = (
        changes.table("_run_orders"),
        changes.table("_run_bulk"),
        changes.connection.execute,
    )
    run(sa.delete(new))  # What a migration that was cut short has written.
    for record in run(sa.select(old.c.record).order_by(old.c.id)).scalars().all():
        action = msgspec.msgpack.decode(record)
        ids = [run_id for run_id, _ in action.get("in_hand", ())]
        if action["rest"]:
            ids += run(_matching(changes, action["filter"], *action["rest"])).scalars()
        only_failed = action["filter"].get("states") == [_FAILED]
        for start in range(0, len(ids), _BATCH_RUNS):
            batch = action["verb"], only_failed, ids[start : start + _BATCH_RUNS]
            changes.write(
                new, ("timer_id", "at", "record"), [(b"", 0, msgspec.msgpack.encode(batch))]
            )
    changes.commit()
    changes.drop_table("_run_orders")


def _matching(changes: Changes, wanted: dict[str, Any], low: list[int], high: list[int]) -> Any:
    def text(name: str, end: bytes = b"") -> Any:
        return sa.literal_column(f"x'{(wanted.get(name, '').encode() + end).hex()}'")

    c, tags = changes.table("_runs").c, changes.table("_tags").c
    tests = {
        "states": c.state.in_(wanted.get("states", ())),
        "timer": c.timer_id == text("timer"),
        "tag": c.timer_id.in_(sa.select(tags.id).where(tags.tag == text("tag"))),
        "prefix": sa.and_(c.timer_id >= text("prefix"), c.timer_id < text("prefix", b"\xff")),
        "target": c.target == text("target"),
        "error": c.error == text("error"),
    }
    place = sa.tuple_(c.dated, c.id)
    query = sa.select(c.id).where(place >= tuple(low), place <= tuple(high))
    return query.where(*(tests[name] for name in wanted)).order_by(c.dated, c.id)
