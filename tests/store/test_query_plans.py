"""A statement that sorts or scans would lock, or read, rows that it does not return."""

import pytest

from nsq_scheduler.model.ordering.stamp import Stamp
from nsq_scheduler.model.timers.plain import Plain
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from nsq_scheduler.store.timers.purge import PurgeCursor
from nsq_scheduler.store.timers.rows import Lane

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
