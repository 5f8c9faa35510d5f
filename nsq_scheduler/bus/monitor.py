"""Finds out, when asked, how far a channel's messages are finished on every nsqd.

Times are on the monotonic clock, so no other clock can mislead it.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from math import inf

from ..errors import Unavailable
from ..settings import host_and_port
from .cluster import Cluster, lookupd_url, parse_producers
from .config import Address
from .http_api import TIMEOUT_SECONDS, HttpApi
from .links import RETRY_EVERY_SECONDS
from .proof import Proof
from .reading import Reading, parse_reading

PASS_OVER_AFTER_SECONDS = 5
#: Between readings: an eighth of the wait so far, within these bounds.
LEAST_PAUSE_SECONDS, MOST_PAUSE_SECONDS = 0.001, 0.05


class _Source(ABC):
    """A server that is asked again and again until it has vouched for the wanted time."""

    def __init__(self) -> None:
        self.vouched_for = -inf
        #: Why the last request failed, and for how many seconds requests have been failing.
        self.problem: str | None = None
        self.failing_for = 0.0
        self._wanted = self._wanted_since = -inf
        self._asked = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def lag(self) -> float:
        """For how many seconds it has been, or is, behind what is wanted."""
        if self.vouched_for >= self._wanted:
            return 0
        return time.monotonic() - max(self.vouched_for, self._wanted_since)

    def want(self, moment: float) -> None:
        if self.vouched_for >= self._wanted:
            self._wanted_since = time.monotonic()
        self._wanted = max(self._wanted, moment)
        if self.vouched_for < moment:
            self._asked.set()

    @abstractmethod
    async def read(self, asked_at: float) -> None:
        """Raises Unavailable or ValueError."""

    async def _run(self) -> None:
        while True:
            while self.vouched_for >= self._wanted:
                self._asked.clear()
                await self._asked.wait()
            asked_at = time.monotonic()
            try:
                await self.read(asked_at)
            except (Unavailable, ValueError) as error:
                self.problem = str(error)
                await asyncio.sleep(asked_at + RETRY_EVERY_SECONDS - time.monotonic())
                # Any longer, and it was this process that stood still.
                self.failing_for += min(time.monotonic() - asked_at, TIMEOUT_SECONDS)
            else:
                self.problem, self.failing_for = None, 0
                await asyncio.sleep(min(max(self.lag / 8, LEAST_PAUSE_SECONDS), MOST_PAUSE_SECONDS))


class _Nsqd(_Source):
    """Vouches that the messages which it accepted before some time are finished."""

    def __init__(self, name: str, url: str, fetch: Callable[[str], Awaitable[Reading]]) -> None:
        super().__init__()
        self.name, self.url = name, url
        self._fetch = fetch
        self._proof = Proof()

    @property
    def obstacle(self) -> str:
        return f"nsqd {self.name}: {self.problem or self._proof.obstacle}"

    async def read(self, asked_at: float) -> None:
        self._proof.note(asked_at, await self._fetch(self.url))
        self.vouched_for = self._proof.finished_before


class _Lookupd(_Source):
    """Vouches that every nsqd which had the topic before some time is known."""

    def __init__(self, name: str, cluster: Cluster, http: HttpApi, topic: str) -> None:
        super().__init__()
        self.obstacle = f"nsqlookupd {name} is slow to answer"
        self._name, self._cluster, self._http, self._topic = name, cluster, http, topic

    async def read(self, asked_at: float) -> None:
        answer = await self._http.get(lookupd_url(self._name), f"/lookup?topic={self._topic}")
        listed = {} if answer.status == 404 else parse_producers(answer.body)
        if not listed.keys() <= self._cluster.http_urls.keys():
            await self._cluster.refresh(self._name)
        self.vouched_for = asked_at


class Monitor:
    """`is_subscribed` says whether this node reads from an nsqd, given as host:port."""

    def __init__(
        self, cluster: Cluster, topic: str, channel: str, is_subscribed: Callable[[str], bool]
    ) -> None:
        self.http = HttpApi(cluster.config.tls)
        self._cluster = cluster
        self._topic = topic
        self._query = f"/stats?format=json&topic={topic}&channel={channel}&include_mem=false"
        self._is_subscribed = is_subscribed
        self._nsqds: dict[Address, _Nsqd] = {}
        self._lookupds: list[_Lookupd] = []

    def start(self) -> None:
        cluster = self._cluster
        self._lookupds = [
            _Lookupd(name, cluster, self.http, self._topic) for name in cluster.config.lookupd
        ]
        cluster.watchers.append(self._follow_cluster)
        self._follow_cluster()

    async def close(self) -> None:
        for source in self._sources:
            source.task.cancel()
        await asyncio.gather(*(source.task for source in self._sources), return_exceptions=True)
        await self.http.close()

    async def read(self, url: str) -> Reading:
        """One reading from the nsqd whose HTTP API is there. Raises Unavailable."""
        try:
            answer = await self.http.get(url, self._query)
            if answer.status != 200:
                raise Unavailable(f"the answer has status {answer.status}")
            return parse_reading(answer.body)
        except (Unavailable, ValueError) as error:
            raise Unavailable(f"cannot read the statistics at {url}: {error}") from None

    def want(self, moment: float | None = None) -> None:
        """Take readings until `finished_before` has reached this moment, by default the present."""
        for source in self._sources:
            source.want(time.monotonic() if moment is None else moment)

    @property
    def finished_before(self) -> float:
        return min([source.vouched_for for source in self._awaited()], default=-inf)

    @property
    def lag(self) -> float:
        return max([source.lag for source in self._awaited()], default=0)

    @property
    def obstacle(self) -> str:
        """What keeps `finished_before` where it is."""
        if awaited := self._awaited():
            return min(awaited, key=lambda source: source.vouched_for).obstacle
        return self._cluster.problem or "no nsqd answers"

    @property
    def _sources(self) -> list[_Nsqd | _Lookupd]:
        return [*self._nsqds.values(), *self._lookupds]

    def _awaited(self) -> list[_Nsqd | _Lookupd]:
        """While an nsqlookupd is away, its last answer stands."""
        answering = [nsqd for nsqd in self._nsqds.values() if not self._is_silent(nsqd)]
        return [*answering, *(x for x in self._lookupds if not x.problem)] if answering else []

    def _is_silent(self, nsqd: _Nsqd) -> bool:
        # One that delivers is waited for, or a wrong HTTP address would quietly cost cancels.
        return nsqd.failing_for >= PASS_OVER_AFTER_SECONDS and not self._is_subscribed(nsqd.name)

    def _follow_cluster(self) -> None:
        urls = self._cluster.http_urls
        for address, url in urls.items():
            if address not in self._nsqds:
                self._nsqds[address] = _Nsqd(host_and_port(address), url, self.read)
                self._nsqds[address].want(time.monotonic())
            self._nsqds[address].url = url
        for address, nsqd in list(self._nsqds.items()):
            if address not in urls and self._is_silent(nsqd):
                self._nsqds.pop(address).task.cancel()
