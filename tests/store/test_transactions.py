import pytest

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
