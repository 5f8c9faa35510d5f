"""The chores: walking tags, relaying the outbox, and purging what is long over."""

from itertools import takewhile

import structlog

from ..model.action import Failure
from ..model.run import RunState
from ..store import nodes, outbox, runs, tags, timer_writes, timers
from ..store.transaction import Transaction
from . import results
from .catch_up import CatchUp
from .change import Change, make_change
from .context import Context
from .loop import AT_ONCE, Alarm, Loop

log = structlog.get_logger()

#: Small, so that a timer which falls due meanwhile does not wait long for the connection.
CHORE_BATCH = 250
#: The longest time (ms) between purges.
PURGE_EVERY = 60_000
#: A run that only one node may take fails once that node has been gone this long (ms).
NODE_GONE_FOR = 600_000


class TagWalker(Loop):
    """Stores in each timer of a tag what a command for that tag did to it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.tag_ordered)
        self._context = context

    async def step(self, wanted_at: int) -> int | None:
        return AT_ONCE if await make_change(self._context, self._walk) else None

    async def _walk(self, change: Change) -> bool:
        walks, pairs = await tags.next_to_walk(change.tx, CHORE_BATCH)
        rows = await timers.lock(change.tx, [key.decode() for _, key in pairs])
        await change.save(rows.values())
        covered = list(takewhile(lambda pair: pair[1].decode() in rows, pairs))
        more = len(covered) < len(pairs) or len(pairs) == CHORE_BATCH
        await tags.advance(change.tx, walks, covered[-1] if more else None)
        return bool(walks)


class Relay(Loop):
    """Publishes the events and announcements in the outbox."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.outbox_filled)
        self._context = context

    async def step(self, wanted_at: int) -> int | None:
        if not self._context.publisher.ready:
            return None  # The next sweep tries again.
        return AT_ONCE if await self._context.database.transact(self._relay) else None

    async def flush(self) -> None:
        while await self.step(AT_ONCE):
            pass

    async def _relay(self, tx: Transaction) -> bool:
        messages = await outbox.take(tx)
        for refusal in await self._context.publisher.publish(messages):
            log.error("nsqd refused an event", topic=refusal.topic, cause=refusal.reason)
        return bool(messages)


class Purger(Loop):
    def __init__(self, context: Context, catch_up: CatchUp) -> None:
        super().__init__(Alarm(context.clock))
        self._context = context
        self._catch_up = catch_up
        self._every = min(PURGE_EVERY, context.settings.keep_finished // 2)
        self._purged_at = 0

    async def step(self, wanted_at: int) -> int | None:
        now = self._context.clock.now()
        if 0 <= now - self._purged_at < self._every:
            return None
        if await make_change(self._context, lambda change: self._purge(change, now)):
            return AT_ONCE
        self._purged_at = now
        return None

    async def _purge(self, change: Change, now: int) -> bool:
        tx = change.tx
        # A command still on its way needs the tombstones of its time.
        applied = await self._catch_up.applied_everywhere(tx, now)
        before = applied - self._context.settings.keep_finished
        for purge in (timer_writes.purge, runs.purge, tags.purge):
            if await purge(tx, before, CHORE_BATCH):
                return True
        await nodes.purge(tx, min(before, now - NODE_GONE_FOR))
        return await self._fail_stranded(change, now)

    async def _fail_stranded(self, change: Change, now: int) -> bool:
        tx = change.tx
        recent = {node.name for node in await nodes.read(tx, now - NODE_GONE_FOR)}
        for route, _ in await runs.waiting_routes(tx):
            if route.node and route.node not in recent:
                stranded = await runs.take_waiting(tx, route, 2**62, CHORE_BATCH)
                for run in stranded:
                    run.state = RunState.RUNNING
                    run.begin_attempt(route.node, now)
                await runs.save(tx, stranded)
                failure = Failure(f"the node {route.node} is gone", final=True)
                await results.record(
                    change, [results.Result(r, now, "", failure) for r in stranded]
                )
                return bool(stranded)
        return False
