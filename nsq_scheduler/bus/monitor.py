"""Finds out how far a channel's messages are finished on every nsqd, and in any other source.

Times are seconds on the monotonic clock, so no other clock can mislead it.
"""

import asyncio
import time
from collections.abc import Iterable, Mapping
from math import inf

from ..settings import host_and_port, split_address
from .cluster import Cluster, SubscriptionState
from .config import Address
from .http_api import HttpApi
from .presence import Patience, Presence
from .sources import CommandSource, Lookupd, Nsqd, Source
from .statistics import Statistics

REVIEW_EVERY_SECONDS = 0.25
#: With no timer due, each nsqd is still read this often, to know its state if it then goes away.
IDLE_READING_SECONDS = 1
#: Statistics that cannot be read for this long are a problem, even with no timer due.
UNREADABLE_AFTER_SECONDS = 10


class Monitor:
    def __init__(self, cluster: Cluster, topic: str, channel: str, patience: Patience) -> None:
        self.http = HttpApi(cluster.config.tls)
        self.statistics = Statistics(cluster.config, self.http, topic, channel)
        self.patience = patience
        #: Each source that timers wait for has finished all that it accepted before this time.
        self.finished_before = -inf
        #: Whether this node is subscribed to no nsqd.
        self.is_cut_off = True
        self._cluster, self._topic = cluster, topic
        self._nsqds: dict[Address, Nsqd] = {}
        self._lookupds: list[Lookupd] = []
        self._added: list[CommandSource] = []
        self._command_sources: list[CommandSource] = []
        self._sources: list[Source] = []
        self._reviews: asyncio.Task[None] | None = None
        cluster.on_subscriptions[topic, channel] = self._follow_subscriptions
        cluster.still_needed = self._nsqds.keys()

    def start(self) -> None:
        cluster = self._cluster
        self._lookupds = [
            Lookupd(name, cluster, self.http, self._topic, self.advance)
            for name in cluster.config.lookupd
        ]
        cluster.watchers.append(self._follow_cluster)
        self._follow_cluster()
        self._reviews = asyncio.create_task(self._keep_reviewing())

    async def close(self) -> None:
        tasks = [task for task in (self._reviews, *(x.task for x in self._sources)) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.http.close()

    def add(self, source: CommandSource) -> None:
        """Have timers wait for a source that is no nsqd. It calls `advance` when it was asked."""
        self._added.append(source)
        self._review()

    def want(self, moment: float) -> None:
        """Take readings until `finished_before` has reached this moment."""
        for source in self._sources:
            source.want(moment)

    @property
    def lag(self) -> float:
        return max([source.lag for source in self._sources if source.is_awaited], default=0)

    @property
    def obstacle(self) -> str:
        """What keeps `finished_before` where it is."""
        if self._nsqds and (awaited := [each for each in self._sources if each.is_awaited]):
            return min(awaited, key=lambda source: source.vouched_for).obstacle
        return self._cluster.problem or "no nsqd answers"

    @property
    def problem(self) -> str | None:
        """What is wrong with the sources of commands, whether or not a timer is due."""
        long_ago = time.monotonic() - UNREADABLE_AFTER_SECONDS
        return "; ".join(x.obstacle for x in self._command_sources if x.is_wrong(long_ago)) or None

    @property
    def away(self) -> list[Presence]:
        return [x.presence for x in self._command_sources if x.presence.state != "present"]

    @property
    def discovered(self) -> dict[str, str]:
        """The TCP address and HTTP URL of each nsqd that the settings do not name.

        It leaves out those that timers no longer wait for.
        """
        named = self._cluster.config.nsqd
        return {
            host_and_port(at): nsqd.url
            for at, nsqd in self._nsqds.items()
            if at not in named and nsqd.presence.state in ("present", "awaited")
        }

    @property
    def subscribed(self) -> dict[Address, str]:
        """The HTTP URL of each nsqd that this node is subscribed to."""
        return {at: each.url for at, each in self._nsqds.items() if each.is_subscribed}

    @property
    def is_subscribed_to_all(self) -> bool:
        return all(each.is_subscribed for each in self._nsqds.values())

    def remember(self, discovered: Mapping[str, str]) -> None:
        """Wait also for the nsqd known before this start. nsqlookupd lists none that is down."""
        if self._lookupds:
            for name, url in discovered.items():
                self._add(split_address(name), url)
            self._review()

    def forget(self, names: Iterable[str]) -> None:
        """Undo `remember`, for those that this node has never seen itself."""
        for address in map(split_address, names):
            nsqd = self._nsqds.get(address)
            if nsqd and not (nsqd.was_seen or address in self._cluster.http_urls):
                self._nsqds.pop(address).task.cancel()
                self._review()

    def _add(self, address: Address, url: str) -> Nsqd:
        if address not in self._nsqds:
            now = time.monotonic()
            nsqd = Nsqd(address, url, self.statistics, self.patience, self.advance)
            if self.is_cut_off:
                nsqd.presence.cut_off(now)
            nsqd.want(now)
            self._nsqds[address] = nsqd
        return self._nsqds[address]

    def _follow_cluster(self) -> None:
        now, urls = time.monotonic(), self._cluster.http_urls
        for address, url in urls.items():
            self._add(address, url).url = url
        for address, nsqd in list(self._nsqds.items()):
            nsqd.note_listing(address in urls)
            if nsqd.has_left(now):
                self._nsqds.pop(address).task.cancel()
        self._review()

    def _follow_subscriptions(self, subscriptions: Iterable[SubscriptionState]) -> None:
        for each in subscriptions:
            if nsqd := self._nsqds.get(each.address):
                nsqd.note_subscription(each.problem is None, each.is_throttled)
        is_cut_off = not any(nsqd.is_subscribed for nsqd in self._nsqds.values())
        if is_cut_off != self.is_cut_off:
            self.is_cut_off, now = is_cut_off, time.monotonic()
            for nsqd in self._nsqds.values():
                (nsqd.presence.cut_off if is_cut_off else nsqd.presence.reconnected)(now)
        self._review()

    async def _keep_reviewing(self) -> None:
        while True:
            self.want(time.monotonic() - IDLE_READING_SECONDS)
            await asyncio.sleep(REVIEW_EVERY_SECONDS)
            self._review()

    def _review(self) -> None:
        now = time.monotonic()
        self._command_sources = [*self._nsqds.values(), *self._added]
        self._sources = [*self._command_sources, *self._lookupds]
        for source in self._command_sources:
            source.review(now)
        self.advance()

    def advance(self) -> None:
        vouched = [source.vouched_for for source in self._sources if source.is_awaited]
        self.finished_before = min(vouched, default=inf) if self._nsqds else -inf
