"""Which nsqd exist: the fixed ones, and all that nsqlookupd knows."""

import asyncio
from collections.abc import Callable
from contextlib import closing

import msgspec
from tornado.httpclient import AsyncHTTPClient, HTTPClientError
from tornado.httputil import HTTPInputError

from .config import Address, BusConfig

POLL_EVERY = 2.0


class _Node(msgspec.Struct):
    broadcast_address: str
    tcp_port: int


class _Nodes(msgspec.Struct):
    producers: list[_Node]


class Cluster:
    """Lists every nsqd, not only a topic's, so our channel exists before the first command."""

    def __init__(self, config: BusConfig) -> None:
        self.config = config
        #: Called after each answer from an nsqlookupd.
        self.watchers: list[Callable[[], None]] = []
        self._answers: dict[str, list[Address]] = {}
        self._problems: dict[str, str] = {}
        self._polls: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._polls = [asyncio.create_task(self._poll(name)) for name in self.config.lookupd]

    def close(self) -> None:
        for poll in self._polls:
            poll.cancel()

    @property
    def addresses(self) -> list[Address]:
        """The fixed ones first. While an nsqlookupd is away, its last answer stands."""
        found = (address for answer in self._answers.values() for address in answer)
        return list(dict.fromkeys((*self.config.nsqd, *found)))

    @property
    def problem(self) -> str | None:
        """Why no nsqd is known."""
        if self.addresses:
            return None
        causes = [f"nsqlookupd {name}: {cause}" for name, cause in self._problems.items()]
        return "; ".join(causes) or "no nsqd is known yet"

    async def _poll(self, lookupd: str) -> None:
        log = self.config.log
        while True:
            try:
                self._answers[lookupd] = await self._ask(lookupd)
            except (OSError, ValueError, HTTPClientError, HTTPInputError) as error:
                if lookupd not in self._problems:
                    log.warning("nsqlookupd unavailable", lookupd=lookupd, cause=str(error))
                self._problems[lookupd] = str(error)
            else:
                if self._problems.pop(lookupd, None) is not None:
                    log.info("nsqlookupd is back", lookupd=lookupd)
                for watcher in self.watchers:
                    watcher()
            await asyncio.sleep(POLL_EVERY)

    async def _ask(self, lookupd: str) -> list[Address]:
        base = lookupd if "://" in lookupd else f"http://{lookupd}"
        with closing(AsyncHTTPClient(force_instance=True)) as client:
            answer = client.fetch(
                f"{base.rstrip('/')}/nodes",
                request_timeout=POLL_EVERY,
                follow_redirects=False,
                ssl_options=self.config.tls,
            )
            # tornado cannot cancel a request, and logs an error if a cancelled one then fails.
            response = await asyncio.shield(answer)
        nodes = msgspec.json.decode(response.body, type=_Nodes).producers
        return [(node.broadcast_address, node.tcp_port) for node in nodes]
