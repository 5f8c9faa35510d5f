"""Which nsqd exist: the fixed ones, and all that nsqlookupd knows."""

import asyncio
from collections.abc import Callable, Container, Iterable
from contextlib import closing
from typing import Protocol

import msgspec
from tornado.httpclient import AsyncHTTPClient, HTTPClientError
from tornado.httputil import HTTPInputError

from ..settings import host_and_port
from .config import Address, BusConfig

POLL_EVERY_SECONDS = 2.0


class _Node(msgspec.Struct):
    broadcast_address: str
    tcp_port: int
    http_port: int


class _Nodes(msgspec.Struct):
    producers: list[_Node]


class SubscriptionState(Protocol):
    address: Address
    #: Why it is down, or None.
    problem: str | None
    #: Whether we were asking nsqd for less than it may have had, when last connected.
    is_throttled: bool


OnSubscriptions = Callable[[Iterable[SubscriptionState]], None]


def lookupd_url(name: str) -> str:
    return name.rstrip("/") if "://" in name else f"http://{name}"


def parse_producers(body: bytes) -> dict[Address, str]:
    """The TCP address and HTTP URL of each nsqd in an nsqlookupd's answer. Raises ValueError."""
    return {
        (node.broadcast_address, node.tcp_port): (
            f"http://{host_and_port((node.broadcast_address, node.http_port))}"
        )
        for node in msgspec.json.decode(body, type=_Nodes).producers
    }


class Cluster:
    """Lists every nsqd, not only a topic's, so our channel exists before the first command."""

    def __init__(self, config: BusConfig) -> None:
        self.config = config
        #: Called after each answer from an nsqlookupd.
        self.watchers: list[Callable[[], None]] = []
        #: By topic and channel, who is told when one of our subscriptions to it comes or goes.
        self.on_subscriptions: dict[tuple[str, str], OnSubscriptions] = {}
        #: Links to these are kept even if unlisted: a restarted nsqlookupd lists none for a while.
        self.still_needed: Container[Address] = ()
        self._answers: dict[str, dict[Address, str]] = {}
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
    def http_urls(self) -> dict[Address, str]:
        found = {at: url for answer in self._answers.values() for at, url in answer.items()}
        return found | dict(self.config.http_urls)

    @property
    def problem(self) -> str | None:
        """Why no nsqd is known."""
        if self.addresses:
            return None
        causes = [f"nsqlookupd {name}: {cause}" for name, cause in self._problems.items()]
        return "; ".join(causes) or "no nsqd is known yet"

    async def refresh(self, lookupd: str) -> None:
        log = self.config.log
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

    async def _poll(self, lookupd: str) -> None:
        while True:
            await self.refresh(lookupd)
            await asyncio.sleep(POLL_EVERY_SECONDS)

    async def _ask(self, lookupd: str) -> dict[Address, str]:
        with closing(AsyncHTTPClient(force_instance=True)) as client:
            answer = client.fetch(
                f"{lookupd_url(lookupd)}/nodes",
                request_timeout=POLL_EVERY_SECONDS,
                follow_redirects=False,
                ssl_options=self.config.tls,
            )
            # tornado cannot cancel a request, and logs an error if a cancelled one then fails.
            response = await asyncio.shield(answer)
        return parse_producers(response.body)
