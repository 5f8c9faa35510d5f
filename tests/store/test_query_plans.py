"""A statement that sorts or scans would lock, or read, rows that it does not return."""

import pytest

from nsq_scheduler.model.ordering.stamp import Stamp
from nsq_scheduler.model.runs.run import RunState
from nsq_scheduler.model.timers.plain import Plain
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from nsq_scheduler.store.timers.purge import PurgeCursor
from nsq_scheduler.store.timers.rows import Lane
from tests.engine.conftest import sql
from tests.support.stores import make_tables

DUE_AT = 5


@pytest.mark.parametrize("since", [0, DUE_AT])
async def test_a_claim_locks_only_what_it_returns(server_url, since):
    store = Store(Settings(sql_url=server_url))
    await store.open()
    rows = [(n, b"%d" % n, 0, DUE_AT, b"") for n in range(1, 3001)]
    columns = ("serial", "id", "lane", "at", "short_record")

    async def claim(session):
        claimed, _ = await session.timers.claim((since, 0), DUE_AT, 3)
        return [key.decode() for _, key, *_ in claimed]

    async def claim_twice(session):
        return await claim(session), await store.transact(claim)

    try:
        await store.transact(lambda s: s.sql.insert(store.tables.timers, rows, columns=columns))
        assert await store.transact(claim_twice) == (["1", "2", "3"], ["4", "5", "6"])
    finally:
        await store.close()


@pytest.mark.parametrize("count", [4, 3000])
async def test_writing_nearly_all_of_a_table_waits_for_no_other_row(server_url, count):
    store = Store(Settings(sql_url=server_url))
    await store.open()
    tables, numbers = store.tables, range(1, count + 1)
    columns = ("serial", "id", "lane", "at", "short_record")
    plain = Plain(Stamp(1, 1, b"", 0), None, 1, "{}", b"", (), None)

    async def fill(session):
        rows = [(n, b"%d" % n, Lane.FIRED, DUE_AT, b"") for n in numbers]
        await session.sql.insert(tables.timers, rows, columns=columns)
        await session.sql.insert(tables.tags, [(b"t", b"%d" % n, 0) for n in numbers])

    async def write_the_rest(session):
        await session.sql.delete(tables.tags, [(b"t", b"%d" % n) for n in numbers[1:]])
        await session.timers.add_plain({f"new-{n}": plain for n in range(2 * count)})
        await session.purge.timers(DUE_AT + 1, count, PurgeCursor())
        return await session.sql.rows(f"SELECT id FROM scheduler WHERE lane = {Lane.FIRED:d}")

    async def hold_the_first(session):
        await session.timers.try_lock([b"1"])
        await session.sql.delete(tables.tags, [(b"t", b"1")])
        await session.flush()
        return await store.transact(write_the_rest, retry=False)

    try:
        await store.transact(fill)
        assert list(await store.transact(hold_the_first)) == [(b"1",)]
    finally:
        await store.close()


async def test_a_purge_neither_locks_nor_waits_for_the_rows_that_it_keeps(server_url):
    make_tables(server_url)
    store = Store(Settings(sql_url=server_url))
    await store.open()
    tables, old, before, recent = store.tables, 1, 5, 9

    def run(number, state, at):
        return number, b"a", state, 0, at, at, 0, 0, *[b""] * 5, 0, b"", 0

    # The first row of each table goes.
    rows = {
        tables.runs: [
            run(1, RunState.SUCCEEDED, old),
            run(2, RunState.FAILED, old),
            run(3, RunState.RETRYING, old),
        ],
        tables.tag_orders: [(b"%d" % at, 0, at, b"", b"") for at in (old, recent)],
        tables.run_limiters: [(at, 0, 0, at, b"") for at in (old, recent)],
        tables.nodes: [(b"%d" % at, at, b"") for at in (old, recent)],
    }

    async def fill(session):
        for table, some in rows.items():
            await session.sql.insert(table, some)

    async def purge(session):
        for part in (session.runs, session.tags, session.limiters):
            await part.purge(before, 10)
        await session.nodes.purge(before)
        await session.flush()

    async def lock_the_rest(session):
        for table, (_, *kept) in rows.items():
            [key] = table.primary_key.columns.keys()
            for value, *_ in kept:
                where = f"{key} = {store.dialect.literal(value)}"
                query = f"SELECT * FROM {table.name} WHERE {where} FOR UPDATE SKIP LOCKED"
                assert await session.sql.rows(query), query

    async def both(first, second, session):
        await first(session)
        await store.transact(second, retry=False)

    try:
        await store.transact(fill)
        await store.transact(lambda session: both(purge, lock_the_rest, session))
        await store.transact(lambda session: both(lock_the_rest, purge, session))
        for table, (gone, *_) in rows.items():
            assert gone[0] not in [row[0] for row in await sql(store, f"SELECT * FROM {table}")]
    finally:
        await store.close()
