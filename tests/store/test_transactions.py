import pytest

from nsq_scheduler.errors import Contended
from nsq_scheduler.settings import Settings
from nsq_scheduler.store import nodes
from nsq_scheduler.store.store import Store


async def test_a_heartbeat_that_changes_nothing_is_no_conflict(node):
    database, same = node.engine.store, nodes.Node("other", "1", 1, seen_at=5)
    for _ in range(2):
        await database.transact(lambda session: session.nodes.beat(same))
    assert database.retries == 0


async def test_writes_that_were_sent_ahead_are_undone_with_the_rest(node):
    database = node.engine.store

    async def write_then_fail(session):
        await session.sql.insert(session.sql.tables.tags, [(b"t", b"sent", 0)])
        await session.sql.flush()
        await session.sql.insert(session.sql.tables.tags, [(b"t", b"posted", 0)])
        raise LookupError

    with pytest.raises(LookupError):
        await database.transact(write_then_fail)
    assert await node.sql("SELECT id FROM scheduler_tags") == []


@pytest.mark.parametrize("kind", [OSError, RuntimeError, TimeoutError])
async def test_an_error_of_our_own_is_no_outage(node, kind):
    async def fail(session):
        raise kind

    with pytest.raises(kind):
        await node.engine.store.transact(fail)
    assert node.engine.store.problem is None


async def test_a_conflict_in_a_posted_write_retries_the_whole_transaction(server_url):
    database = Store(Settings(sql_url=server_url))
    await database.open()
    attempts = []

    async def write(session):
        attempts.append(None)
        await session.sql.insert(session.sql.tables.tags, [(b"t", b"%d" % len(attempts), 0)])
        await session.sql.insert(session.sql.tables.tags, [(b"t", b"1", 0)])

    try:
        await database.transact(write)
        stored = await database.transact(
            lambda session: session.sql.rows("SELECT id FROM scheduler_tags")
        )
    finally:
        await database.close()
    assert (len(attempts), sorted(stored)) == (2, [(b"1",), (b"2",)])


async def check_many_rows(store):
    """Enough for a prepared statement of each size and a rest, each time."""
    table, every_byte = store.tables.long_records, bytes(range(256))

    async def stored_after(rows, **options):
        async def write(session):
            await session.sql.insert(table, rows, **options)
            return await session.sql.rows(f"SELECT serial, record FROM {table.name} ORDER BY 1")

        return list(await store.transact(write, retry=False))

    rows = [((n - 1250) * 2**52, (every_byte * 2)[: n % 500]) for n in range(2500)]
    assert await stored_after(rows) == rows
    changed = [(serial, record[::-1]) for serial, record in rows]
    assert await stored_after(changed, update=["record"]) == changed
    with pytest.raises(Contended):
        await stored_after([(n, b"") for n in range(-500, 400)])
    assert await stored_after([]) == changed


async def test_many_rows_are_stored_exactly(store):
    await check_many_rows(store)


async def test_a_server_that_will_prepare_no_statement_still_takes_many_rows(mariadb, mysql_url):
    store = Store(Settings(sql_url=mysql_url))
    await store.open()
    mariadb.query("SET GLOBAL max_prepared_stmt_count = 0")
    try:
        await check_many_rows(store)
    finally:
        mariadb.query("SET GLOBAL max_prepared_stmt_count = DEFAULT")
        await store.close()
