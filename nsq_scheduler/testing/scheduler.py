"""A real scheduler for users' tests, on a thread of its own. See docs/python.md."""

import asyncio
import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Self, TypeVar
from unittest.mock import patch

from ..client import AsyncClient, Client, schedules
from ..client.encoding import Duration, Time, duration, moment
from ..errors import Invalid
from ..model.action import Action
from ..model.fire import Fire
from ..schedules import parse_duration, parse_time
from .fired import Fired, as_datetime
from .node import Node, running_node
from .standin import HOST

T = TypeVar("T")

#: A client that waits for its reply raises Rejected itself.
_CLIENT_WAITED = re.compile(r'"reply_to": "[^"]*#ephemeral"')


class Scheduler:
    """A daemon on SQLite and a stand-in nsqd, both on loopback. The environment is not read.

    Its clock runs as usual, and `advance` moves it further.
    """

    def __init__(self, settings: Mapping[str, Any] = {}, start: Time | None = None) -> None:
        self._settings = settings
        self._start = None if start is None else parse_time(moment(start))
        self._published: dict[str, list[bytes]] = defaultdict(list)
        #: Every fire so far, in order.
        self.fires: list[Fired] = []
        self._returned = 0
        #: How many rejections the test has read, or has been failed for.
        self._rejections_seen = 0

    def __enter__(self) -> Self:
        started: Future[Node] = Future()
        thread = threading.Thread(target=lambda: asyncio.run(self._run(started)), daemon=True)
        thread.start()
        self._node = node = started.result()
        #: For the code under test: the HTTP API, and the stand-in's TCP and HTTP addresses.
        self.url = node.url
        self.nsqd_address = f"{HOST}:{node.nsqd.tcp_port}"
        self.nsqd_http_address = f"{HOST}:{node.nsqd.http_port}"
        tokens = node.engine.settings.tokens.values()
        token = next((t.token.get_secret_value() for t in tokens if t.access == "admin"), "")
        self.client = Client.over_http(self.url, token=token)
        self.async_client = AsyncClient.over_http(self.url, token=token)
        self._cleanup = ExitStack()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(self._loop.call_soon_threadsafe, self._stopping.set)
        self._cleanup.callback(lambda: self._submit(self.async_client.close()).result())
        self._cleanup.callback(self.client.close)
        self._cleanup.enter_context(patch.object(schedules, "current_time", lambda: self.now))
        self._rejected_topic = node.engine.settings.rejected_topic
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            self.check_rejections()

    @property
    def now(self) -> datetime:
        return as_datetime(self._node.clock.now())

    def published(self, topic: str) -> list[bytes]:
        """All that anyone has published on this topic: fires, events, rejections."""
        bodies = list(self._published[topic])
        if topic == self._rejected_topic:
            self._rejections_seen = len(bodies)
        return bodies

    def rejections(self) -> list[dict[str, Any]]:
        """The `error` and `command` of each rejection so far. These no longer fail the test."""
        self._submit(self._node.wait_for_commands()).result()
        return list(map(json.loads, self.published(self._rejected_topic)))

    def check_rejections(self) -> None:
        """Raise AssertionError if a command was rejected, and the test has not asked about it."""
        __tracebackhide__ = True
        seen = self._rejections_seen
        lines = [
            f"{Invalid(each['error']['field'], each['error']['message'])}\n  in {each['command']}"
            for each in self.rejections()[seen:]
            if not _CLIENT_WAITED.search(each["command"])
        ]
        if lines:
            hint = "If that is expected, call scheduler.rejections() in the test."
            raise AssertionError("\n".join(["The scheduler rejected a command.", *lines, hint]))

    def advance(self, by: Duration = "0s") -> list[Fired]:
        """Move the clock on. Returns, once their runs have ended, the fires not yet returned."""
        return self._advance(by).result()

    def advance_to(self, time: Time) -> list[Fired]:
        return self._advance_to(time).result()

    async def advance_async(self, by: Duration = "0s") -> list[Fired]:
        """Like `advance`, but the test's own event loop goes on running meanwhile."""
        return await asyncio.wrap_future(self._advance(by))

    async def advance_to_async(self, time: Time) -> list[Fired]:
        return await asyncio.wrap_future(self._advance_to(time))

    def _advance(self, by: Duration) -> Future[list[Fired]]:
        return self._submit(self._new_fires(self._node.advance, parse_duration(duration(by))))

    def _advance_to(self, time: Time) -> Future[list[Fired]]:
        target = parse_time(moment(time))
        return self._submit(self._new_fires(self._node.advance_to, target))

    async def _new_fires(
        self, move: Callable[[int], Coroutine[Any, Any, None]], milliseconds: int
    ) -> list[Fired]:
        await move(milliseconds)
        new, self._returned = self.fires[self._returned :], len(self.fires)
        return new

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _run(self, started: Future[Node]) -> None:
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()

        def on_publish(topic: str, body: bytes) -> None:
            self._published[topic].append(body)

        try:
            async with running_node(self._settings, self._start, self._on_fire, on_publish) as node:
                started.set_result(node)
                await self._stopping.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    def _on_fire(self, action: Action, fire: Fire) -> None:
        self.fires.append(Fired.of(action, fire))
