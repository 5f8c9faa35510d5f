"""A backlog is purged in growing batches, and then in pairs."""

from nsq_scheduler.engine.upkeep import purger
from tests.support.waiting import until_async

from .conftest import start

DAY = 86_400_000


async def test_one_round_purges_a_backlog_whose_times_tie(node, monkeypatch):
    monkeypatch.setattr(purger, "FEWEST_TIMERS", 5)
    monkeypatch.setattr(purger, "MOST_TIMERS", 40)
    await node.start(poll_every="1h")
    store = node.engine.store
    await node.send(*(start(str(n), {"after": "1s"}) for n in range(500)))
    await node.send(start("far", {"after": "30d"}))
    assert len(await node.advance(2000)) == 500
    retries = store.retries

    node.clock.advance(8 * DAY)
    node.engine.sweep.wake_all()

    async def is_purged():
        return await node.sql("SELECT id FROM scheduler") == [(b"far",)]

    await until_async(is_purged, 30)
    counts = await store.transact(lambda session: session.counts.read())
    assert (counts["scheduled"], counts["done"], store.retries) == (1, 0, retries)
