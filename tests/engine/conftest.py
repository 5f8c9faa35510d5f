import asyncio
import itertools
import json
import re
from collections import defaultdict
from contextlib import asynccontextmanager

import msgspec
import pytest

from nsq_scheduler.engine.clock import Clock
from nsq_scheduler.engine.engine import Engine
from nsq_scheduler.model.views import show_timer
from nsq_scheduler.schedules import parse_time
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.timers.purge import PurgeCursor
from nsq_scheduler.testing.standin import StandIn
from tests.support.stores import make_tables
from tests.support.waiting import until_async


def start(timer_id, schedule, **fields):
    action = {"type": "publish", "topic": "out", "message": {}, "meta_path": "m"}
    return {"type": "start", "id": timer_id, "schedule": schedule, "action": action} | fields


async def sql(store, statement):
    """Bytes are written x'00', whatever the database."""
    text = re.sub(r"x'(\w*)'", lambda m: store.dialect.literal(bytes.fromhex(m[1])), statement)
    return list(await store.transact(lambda session: session.sql.rows(text)))


class Node:
    """A real engine and store, with a clock that the test moves and stamps that it chooses."""

    def __init__(self, sql_url, clock=None):
        self.clock = clock or Clock()
        self.published = defaultdict(list)
        self._sql_url = sql_url
        self._nsqd = StandIn(self.clock.latest_ns)
        self._nsqd.on_publish = lambda topic, body: self.published[topic].append(body)
        self._serial = itertools.count()
        self.engine = None

    async def start(self, **settings):
        if self.engine:
            await self.engine.stop()
        else:
            if "sql_table" not in settings:
                make_tables(self._sql_url)
            await self._nsqd.start()
        address = f"127.0.0.1:{self._nsqd.tcp_port}"
        settings = Settings(
            sql_url=self._sql_url,
            nsqd_tcp_addresses=address,
            nsqd_http_addresses=f"127.0.0.1:{self._nsqd.http_port}",
            **settings,
        )
        self.engine = Engine(settings, self.clock)
        await self.engine.start()
        await until_async(lambda: not self.engine.problems and self.engine.heartbeat.node.seen_at)

    async def close(self):
        await self.engine.stop()
        await self._nsqd.close()

    def stamped(self, command):
        """A message that nsqd receives now. `deliver` hands it over whenever the test likes."""
        return json.dumps(command).encode(), self.clock.latest_ns(), b"%016x" % next(self._serial)

    async def deliver(self, *messages):
        """Apply the messages as one batch, and return their statuses."""
        parse = self.engine.intake.parse
        requests = [request for message in messages for request in parse(*message)]
        await self.engine.intake.apply(requests)
        return [request.status for request in requests]

    async def send(self, *commands):
        return await self.deliver(*map(self.stamped, commands))

    async def advance(self, milliseconds=0):
        """Jump ahead, and return what fired."""
        before = len(self.published["out"])
        self.clock.advance(milliseconds)
        await asyncio.wait_for(self.engine.drain(self.clock.now() + 2), 60)
        return self.fires[before:]

    async def go_to(self, time):
        return await self.advance(parse_time(time) - self.clock.now())

    @property
    def fires(self):
        return [json.loads(body)["m"] for body in self.published["out"]]

    async def timers(self, ids):
        rows = await self.engine.store.transact(lambda session: session.timers.read(ids))
        shown = {name: show_timer(row.timer, self.engine.catalog) for name, row in rows.items()}
        return json.loads(msgspec.json.encode(shown))

    async def timer(self, timer_id):
        return (await self.timers([timer_id]))[timer_id]

    async def sql(self, statement):
        return await sql(self.engine.store, statement)

    async def until_purged(self, table):
        """Purge what is over until the table is empty. A purge skips rows that the node holds."""

        async def is_empty():
            later = self.clock.now() + 3_600_000
            await self.engine.store.transact(lambda s: s.purge.timers(later, 10, PurgeCursor()))
            return not await self.sql(f"SELECT 1 FROM {table}")

        await until_async(is_empty)


@asynccontextmanager
async def running_node(sql_url, **settings):
    node = Node(sql_url)
    await node.start(**settings)
    try:
        yield node
    finally:
        await node.close()


@pytest.fixture
async def node(sql_url):
    async with running_node(sql_url) as node:
        yield node
