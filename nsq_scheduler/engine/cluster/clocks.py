"""Sets this node's clock by the host's, the database's and nsqd's, and reports one that is out."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress

import structlog

from ...bus.cluster import Cluster
from ...bus.config import Address
from ...bus.http_api import HttpApi
from ...model.ordering.stamp import NS_PER_MS
from ...settings import host_and_port
from ...store.session import Session
from ..clock import Clock, Offset
from . import vote
from .nsqd_clock import NsqdClock

log = structlog.get_logger()

#: A doubtful timestamp has its nsqd's clock read again, if the last reading is older than this.
FRESH_FOR_SECONDS = 1
#: The longest wait for nsqd's clock. An exact reading takes up to a second.
MAX_WAIT_SECONDS = 1.5


class Clocks:
    def __init__(self, clock: Clock, cluster: Cluster, http: HttpApi) -> None:
        self._clock, self._cluster, self._http = clock, cluster, http
        self._host = Offset.of_host()
        self._database: Offset | None = None
        self._nsqds: dict[Address, NsqdClock] = {}
        #: The clocks of command tables. They are corrected, but have no vote.
        self._tables: dict[str, Offset] = {}
        #: How far each clock is ahead of the agreed time: "host", "database", each nsqd and table.
        self.skews_ms: dict[str, int] = {}
        #: By source, what this node adds to its times; and the same of all nodes, oldest first.
        self.corrections_ms: dict[str, int] = {}
        self.shared_corrections_ms: list[dict[str, int]] = []

    def start(self) -> None:
        self._cluster.watchers.append(self._follow_cluster)
        self._follow_cluster()

    async def close(self) -> None:
        tasks = [nsqd.task for nsqd in self._nsqds.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def read_database(self, session: Session) -> None:
        asked_ns = time.monotonic_ns()
        if (shown_ns := await session.time_ns()) is not None:
            reading = Offset(shown_ns - time.monotonic_ns(), shown_ns - asked_ns)
            self._database = (self._database or reading).narrowed_by(reading)
        if not self._wrong() and vote.differ(Offset.of_host(), self._second_opinion()):
            # The host and the database disagree. nsqd's clock shows which of them has moved.
            await _wait_briefly(asyncio.gather(*(each.read_now() for each in self._nsqds.values())))
        self._vote()

    async def correction_ns(self, address: Address, timestamp_ns: int) -> int:
        """What to add to the timestamps of an nsqd that has just delivered this one."""
        name, nsqd = host_and_port(address), self._nsqds.get(address)
        is_fresh = abs(self._clock.now() - timestamp_ns // NS_PER_MS) <= vote.TOLERANCE_MS
        if nsqd is None or (is_fresh and name not in self._wrong()):
            return 0
        await _wait_briefly(self._make_sure(name, nsqd))
        correction_ms = self._correction_ms(name, nsqd.offset)
        if correction_ms and not nsqd.is_narrowing:
            self.corrections_ms[name] = correction_ms
        return correction_ms * NS_PER_MS

    @property
    def is_agreed(self) -> bool:
        """Until the database's clock has been read, the node goes by the host's alone."""
        return bool(self.skews_ms)

    def note_table(self, name: str, clock: Offset) -> None:
        self._tables[name] = clock

    def table_correction_ns(self, name: str) -> int:
        """What to add to the times of a command table, whose clock has been noted."""
        # In whole steps, so that nodes arrive at one figure even before they have shared it.
        steps = -(-self._correction_ms(name, self._tables[name]) // vote.TOLERANCE_MS)
        if correction_ms := steps * vote.TOLERANCE_MS:
            self.corrections_ms[name] = correction_ms
        return correction_ms * NS_PER_MS + self._clock.shift_ns

    def _correction_ms(self, name: str, clock: Offset) -> int:
        in_use = [c[name] for c in (*self.shared_corrections_ms, self.corrections_ms) if name in c]
        return vote.correction_ms(clock, self._clock.offset, in_use)

    async def _make_sure(self, name: str, nsqd: NsqdClock) -> None:
        if time.monotonic() - nsqd.tried_at > FRESH_FOR_SECONDS:
            await nsqd.read_now()
        while name in self._wrong() and nsqd.is_narrowing:
            await nsqd.next_reading()

    def _second_opinion(self) -> Offset:
        if self._database:
            return self._database
        # SQLite has no clock. The time agreed so far stands in, so that a step is not followed.
        return self._clock.offset if vote.differ(self._host, self._clock.offset) else self._host

    def _vote(self) -> None:
        self._host = self._host.narrowed_by(Offset.of_host())
        nsqds = {
            host_and_port(address): nsqd.offset
            for address, nsqd in self._nsqds.items()
            if nsqd.offset is not vote.UNKNOWN
        }
        agreed = vote.middle([self._host, self._second_opinion(), vote.middle(nsqds.values())])
        self._clock.offset = agreed

        was_wrong = self._wrong()
        clocks = {"host": self._host, "database": self._database, **nsqds, **self._tables}
        skews = self.skews_ms = {name: vote.ahead_ms(c, agreed) for name, c in clocks.items() if c}
        for name in self._wrong() - was_wrong:
            log.error("a clock is wrong, and is not followed", clock=name, ahead_ms=skews[name])
        for name in was_wrong - self._wrong():
            log.info("a clock is no longer wrong", clock=name)

    def _wrong(self) -> set[str]:
        return {name for name, skew in self.skews_ms.items() if abs(skew) > vote.TOLERANCE_MS}

    def _nsqd_was_read(self) -> None:
        if self.is_agreed:
            self._vote()

    def _follow_cluster(self) -> None:
        urls = self._cluster.http_urls
        for address in self._nsqds.keys() - urls.keys():
            self._nsqds.pop(address).task.cancel()
        for address, url in urls.items():
            if address not in self._nsqds:
                self._nsqds[address] = NsqdClock(url, self._http, self._clock, self._nsqd_was_read)
            self._nsqds[address].url = url


async def _wait_briefly(wait: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(wait, MAX_WAIT_SECONDS)
