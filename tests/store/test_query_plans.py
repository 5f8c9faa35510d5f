"""A statement that sorts or scans would lock, or read, rows that it does not return."""

import pytest

from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store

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
