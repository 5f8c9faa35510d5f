"""A key that is on hold because its receiver says to slow down."""

import asyncio

from nsq_scheduler.engine.runs import results
from nsq_scheduler.model.action import Failure
from nsq_scheduler.model.fire import Fire
from nsq_scheduler.model.runs.run import Job, Route, Run, RunState
from nsq_scheduler.store.runs.limiters import Limiters


async def test_of_two_first_holds_at_once_the_longer_is_kept(node, monkeypatch):
    await node.start(sql_max_connections=2)
    now, save, has_locked = node.clock.now(), Limiters.save, asyncio.Event()
    job = Job(Fire("a", now, now, now, 1, True, b""), "{}", Route("http", "partner"))

    async def save_the_first_slowly(self, limiters):
        if limiters and not has_locked.is_set():
            has_locked.set()
            await asyncio.wait([longer], timeout=0.3)  # It cannot end while the row is locked.
        await save(self, limiters)

    async def hold(wait_ms):
        failure = Failure("HTTP 429", retry_after=wait_ms, throttled=True)
        result = results.Result(Run(job, RunState.RUNNING, now), now, failure=failure)
        await node.engine.committer.commit(lambda tx: results._add_holds(tx, [result], now))

    async def hold_longer():
        await has_locked.wait()
        await hold(60_000)

    monkeypatch.setattr(Limiters, "save", save_the_first_slowly)
    longer = asyncio.create_task(hold_longer())
    await asyncio.gather(hold(1000), longer)
    limiters = await node.engine.store.transact(lambda session: session.limiters.read(["partner"]))
    assert limiters["partner"].held_until == now + 60_000
