"""The migration from revision 0001: cut short, refused, and with large or damaged records."""

import time
from contextlib import suppress

import msgspec
import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.migrations import changes
from nsq_scheduler.store.store import Store
from nsq_scheduler.store.timers.rows import Lane

from .old_store import load

pytestmark = pytest.mark.not_on_postgres

MARKS = (
    "INSERT INTO scheduler_watches VALUES (7, 3)",
    "INSERT INTO scheduler_marks VALUES (7, x'01', x'02')",
)


class Killed(BaseException):
    """Nothing catches it, and so nothing tidies up."""


async def migrate(url, after_each_statement=None):
    store = Store(Settings(sql_url=url))
    if after_each_statement:
        sa.event.listen(
            store.dialect.engine.sync_engine, "after_cursor_execute", after_each_statement
        )
    try:
        await store.open()
    finally:
        await store.close()


def contents(url):
    """Every table's rows, less the serial numbers that a rollback uses up."""
    engine = sa.create_engine(url.replace("mysql:", "mysql+pymysql:"), poolclass=sa.NullPool)
    metadata = sa.MetaData()
    with engine.connect() as connection:
        metadata.reflect(connection)
        return {
            name.removeprefix("scheduler"): {
                tuple(row[1:] if name.endswith(("_counts", "_wakeups", "_bulk")) else row)
                for row in connection.execute(table.select())
            }
            for name, table in metadata.tables.items()
        }


async def test_it_may_be_killed_after_any_write(sql_url, tmp_path, monkeypatch):
    undisturbed = f"sqlite:///{tmp_path}/undisturbed.db"
    for url in (sql_url, undisturbed):
        await load(url, *MARKS)
    await migrate(undisturbed)
    monkeypatch.setattr(changes, "PAGE_ROWS", 7)
    # On SQLite each death undoes everything, so a few tell as much as all.
    every = 15 if sql_url.startswith("sqlite") else 1
    written, revisions = set(), set()

    def die_after_a_new_write(_connection, _cursor, statement, *_):
        verb = statement.split()[0]
        if verb not in ("SELECT", "SHOW", "DESCRIBE", "PRAGMA") and statement not in written:
            written.add(statement)
            if len(written) % every == 0:
                raise Killed

    engine = sa.create_engine(sql_url.replace("mysql:", "mysql+pymysql:"), poolclass=sa.NullPool)
    while "0003" not in revisions:
        with suppress(Killed):
            await migrate(sql_url, die_after_a_new_write)
        with engine.connect() as connection:
            revisions.add(connection.scalar(sa.text("SELECT * FROM scheduler_version")))

    # An older daemon refuses any revision that sorts after its own.
    unfinished = set() if every > 1 else {"0002-unfinished", "0003-unfinished"}
    assert revisions - {"0002", "0003"} == {"0001", *unfinished}
    migrated = contents(sql_url)
    assert migrated == contents(undisturbed)
    assert (len(migrated[""]), migrated["_marks"]) == (19, {(7, b"\x01", b"\x02")})
    assert migrated["_counts"] == {(12, 2, 2, 1, 1)}


async def test_it_refuses_to_begin_while_an_older_daemon_is_live(sql_url):
    def heartbeat(name, age_ms, **fields):
        seen_at, record = int(time.time() * 1000) - age_ms, msgspec.msgpack.encode(fields)
        values = f"x'{name.encode().hex()}', {seen_at}, NULL, x'{record.hex()}'"
        return f"INSERT INTO scheduler_nodes VALUES ({values})"

    # Dated ahead, so that it is still fresh on a slow machine.
    live = heartbeat("live", -6000)
    await load(sql_url, live, heartbeat("stopped", 0, stopped=True), heartbeat("dead", 8000))
    before = contents(sql_url)
    with pytest.raises(Misconfigured, match="an older version is using them on live; stop it"):
        await migrate(sql_url)
    assert contents(sql_url) == before


async def test_long_and_damaged_records_come_through_a_bounded_page_at_a_time(sql_url):
    stamp, payloads = [1, 1_000_000, b"", 0], {f"long{n}": b"%d" % n * 300_000 for n in range(4)}
    records = {"damaged": b"\x85\xff"}
    for name, payload in payloads.items():
        start = {"stamp": stamp, "schedule": {"at": 5}, "action": "{}", "payload": payload}
        records[name] = msgspec.msgpack.encode({"id": name, "start": start, "next_at": 5})
    rows = [f"(x'{name.encode().hex()}', 0, 5, x'{old.hex()}')" for name, old in records.items()]
    await load(sql_url, *(f"INSERT INTO scheduler VALUES {row}" for row in rows))
    sizes = []
    with capture_logs() as logged:
        await migrate(sql_url, lambda _connection, _cursor, text, *_: sizes.append(len(text)))
    assert max(sizes) < 2 * changes.PAGE_BYTES
    assert any(e.items() >= {"rows": "timers", "done": 24, "total": 24}.items() for e in logged)

    store = Store(Settings(sql_url=sql_url))
    await store.open()
    try:
        found = await store.transact(lambda session: session.timers.read(records))
    finally:
        await store.close()
    assert {name: found[name].timer.payload for name in payloads} == payloads
    assert (found["damaged"].timer.state, found["damaged"].record) == ("failed", b"\x85\xff")


async def test_a_fired_one_shot_is_kept_for_an_earlier_failed_run(sql_url, tmp_path):
    async def migrated(url, *more):
        await load(url, *more)
        store = Store(Settings(sql_url=url))
        await store.open()
        try:
            return (await store.transact(lambda session: session.timers.read(["done"])))["done"]
        finally:
            await store.close()

    plain = await migrated(f"sqlite:///{tmp_path}/plain.db")
    its_run = f"UPDATE scheduler_runs SET timer_id = x'{b'done'.hex()}' WHERE id = 1"
    kept = await migrated(sql_url, its_run)
    assert (plain.lane, kept.lane) == (Lane.FIRED, Lane.DONE_KEPT)
    plain.timer.work.has_failed_runs = True
    assert kept.timer == plain.timer
