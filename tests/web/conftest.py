"""A node in this process, and a client for its API."""

import json
from contextlib import AsyncExitStack
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
import pytest
from yarl import URL

from nsq_scheduler.daemon import running
from nsq_scheduler.settings import Settings
from tests.support.stores import make_tables
from tests.support.waiting import until_async


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def fault(self):
        return self.status, self.json["error"]["field"]


def path_of(timer_id):
    return f"/api/timers/{quote(timer_id, safe='')}"


class Api:
    def __init__(self, engine, url, session, out, stop):
        self.engine, self.url, self.session, self.stop = engine, url, session, stop
        #: The topic that `definition` publishes on.
        self.out = out

    async def __call__(self, method, path, body=None, **headers):
        """Bytes are sent as they are. `Sec_Fetch_Site=` is the header Sec-Fetch-Site."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if body is not None:
            headers.setdefault("Content-Type", "application/json")
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        url = URL(self.url + path, encoded=True)
        async with self.session.request(method, url, data=body, headers=headers) as response:
            return Answer(response.status, response.headers, await response.read())

    async def ok(self, method, path, body=None):
        answer = await self(method, path, body)
        assert answer.status == 200, answer.body
        return answer.json

    async def get(self, path):
        return await self.ok("GET", path)

    def definition(self, schedule=None, **fields):
        action = {"type": "publish", "topic": self.out, "message": {}}
        return {"schedule": schedule or {"after": "1h"}, "action": action} | fields

    def start(self, timer_id, schedule=None, **fields):
        return {"type": "start", "id": timer_id} | self.definition(schedule, **fields)

    async def apply(self, *commands, query=""):
        replies = await self.ok("POST", f"/api/commands?{query}", commands)
        return [reply["status"] for reply in replies]

    async def until_state(self, timer_id, state):
        async def reached():
            timer = await self.get(path_of(timer_id))
            return timer["state"] == state and timer

        return await until_async(reached)


@pytest.fixture
async def start_api(tmp_path, nsqd, topic):
    """Starts nodes. Each has a new SQLite store unless the settings say otherwise."""
    async with AsyncExitStack() as stack:

        async def start(wait=True, **settings):
            defaults = {
                "sql_url": f"sqlite:///{tmp_path}/timers.db",
                "nsqd_tcp_addresses": nsqd.tcp_address,
                "nsqd_http_addresses": nsqd.http_address,
                "scheduler_topic": topic,
                "port": 0,
                "shutdown_grace": "100ms",
            }
            settings = defaults | settings
            if wait:
                make_tables(settings["sql_url"])
            node = running(Settings(**settings))
            own = await stack.enter_async_context(AsyncExitStack())
            engine, server = await own.enter_async_context(node)
            if wait:
                await until_async(lambda: not engine.problems and engine.heartbeat.node.seen_at)
            session = await stack.enter_async_context(aiohttp.ClientSession())
            return Api(engine, server.url, session, f"{topic}.out", own.aclose)

        yield start


@pytest.fixture
async def api(start_api):
    return await start_api()


@pytest.fixture
async def any_api(sql_url, start_api):
    """Runs the test on each kind of store."""
    return await start_api(sql_url=sql_url)
