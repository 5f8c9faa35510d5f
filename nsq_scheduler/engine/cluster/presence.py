"""This node's heartbeat. It is also what notices that the database is back."""

import asyncio
import time
from collections.abc import Callable

import structlog

from ...errors import Misconfigured, Unavailable
from ...store.nodes import LIVE_FOR, Node
from ...store.session import Session
from ...store.store import Store
from ..clock import Clock
from ..loop import Alarm, Loop
from ..metrics import MINUTE_MS, MINUTES_KEPT, Metrics
from .offers import Offers

log = structlog.get_logger()

BEAT_EVERY_MS = 2000
SKEW_WORTH_A_WARNING_MS = 500


class Presence(Loop):
    def __init__(
        self,
        node: Node,
        offers: Offers,
        clock: Clock,
        store: Store,
        metrics: Metrics,
        problems: Callable[[], dict[str, str]],
    ) -> None:
        super().__init__(Alarm(clock))
        self.node = node
        self._offers = offers
        self._clock = clock
        self._store = store
        self._minutes = metrics.minutes
        self._problems = problems
        #: The other live nodes, as of the last heartbeat.
        self.others: list[Node] = []
        self._was_open = False

    async def step(self, wanted_at: int) -> int:
        await (self._open() if self._store.problem else self.report())
        return self.node.seen_at + BEAT_EVERY_MS

    async def report(self) -> None:
        """Read the clock and the other nodes, and write the heartbeat."""
        await self._store.transact(self._beat)

    async def leave(self, forget: bool) -> None:
        """Say that this node has stopped. Unless forgotten, it stays listed with what it ran."""
        self.node.stopped = True
        self.node.minutes = list(self._minutes)
        await self._store.transact(
            lambda session: (
                session.nodes.forget(self.node.name) if forget else session.nodes.beat(self.node)
            )
        )

    async def _open(self) -> None:
        store = self._store
        try:
            # No time may be taken from the host's clock, so the database's is read first.
            await store.open(self._beat)
        except Misconfigured as error:
            if not self._was_open:
                raise
            # The settings have worked, so the fault is the server's and may pass.
            store.set_problem(str(error))
            await asyncio.sleep(1)
            raise Unavailable(str(error)) from None
        self._was_open = True

    async def _beat(self, session: Session) -> None:
        await self._survey(session)
        # A node that can write this has its store, even if it has yet to note that.
        self.node.problems = {k: v for k, v in self._problems().items() if k != "store"}
        self.node.minutes = list(self._minutes)
        self.node.seen_at = self._clock.now()
        await session.nodes.beat(self.node)

    async def _survey(self, session: Session) -> None:
        clock = self._clock
        asked = time.monotonic_ns()
        clock.sync(await session.time_ns(), asked, time.monotonic_ns())
        if abs(clock.skew) >= SKEW_WORTH_A_WARNING_MS > abs(self.node.clock_skew):
            log.warning("this host's clock differs from the database's", ahead_ms=clock.skew)
        self.node.clock_skew = clock.skew
        now = clock.now()
        if not self._was_open:
            self.node.started_at = now
            for earlier in await session.nodes.read(now - MINUTES_KEPT * MINUTE_MS):
                if earlier.name == self.node.name and not self._minutes:
                    self._minutes += earlier.minutes
        self._offers.refresh()
        recent = await session.nodes.read(now - LIVE_FOR)
        self.others = [n for n in recent if n.is_live(now) and n.name != self.node.name]
