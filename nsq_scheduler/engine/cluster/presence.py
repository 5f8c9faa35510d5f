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
from ..loop import AT_ONCE, Alarm, Loop
from ..metrics import MINUTE_MS, MINUTES_KEPT, Metrics
from .offers import Offers

log = structlog.get_logger()

BEAT_EVERY_MS = 2000
#: A node tells the others when a command has waited this long (ms), and repeats it as often.
BEHIND = 50
#: Nothing announces that a connection has fallen silent, so it looks this often (ms).
LOOK_EVERY = 250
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
        caught_up_to: Callable[[int], int],
    ) -> None:
        super().__init__(Alarm(clock))
        self.node = node
        self._offers = offers
        self._clock = clock
        self._store = store
        self._minutes = metrics.minutes
        self._problems = problems
        self._caught_up_to = caught_up_to
        #: The other live nodes, as of the last heartbeat.
        self.others: list[Node] = []
        self._surveyed_at = 0
        self._was_open = False

    async def step(self, wanted_at: int) -> int:
        store, now = self._store, self._clock.now()
        if store.problem:
            await self._open()
        elif not 0 <= now - self._surveyed_at < BEAT_EVERY_MS:
            await self.report(survey=True)
        elif self._has_news(now):
            await self.report()
        now = self._clock.now()
        applied = self._caught_up_to(now)
        if self.node.caught_up_to is not None:
            return now + BEHIND
        if applied < now:
            return max(applied + BEHIND, AT_ONCE)
        return now + LOOK_EVERY if self.others else self._surveyed_at + BEAT_EVERY_MS

    async def report(self, survey: bool = False) -> None:
        """Write the heartbeat now. A survey also reads the clock and the other nodes."""
        await self._store.transact(lambda session: self._beat(session, survey))

    async def leave(self, forget: bool) -> None:
        """Say that this node has stopped. Unless forgotten, it stays listed with what it ran."""
        self.node.stopped, self.node.caught_up_to = True, None
        self.node.minutes = list(self._minutes)
        await self._store.transact(
            lambda session: (
                session.nodes.forget(self.node.name) if forget else session.nodes.beat(self.node)
            )
        )

    def _has_news(self, now: int) -> bool:
        told, behind = self.node.caught_up_to, self._behind(now)
        if told is None or behind is None or behind < told:
            return behind != told
        # Far behind, the exact place matters less than getting on.
        return now - self.node.seen_at >= min((now - behind) // 4, 10 * BEHIND)

    def _behind(self, now: int) -> int | None:
        applied = self._caught_up_to(now)
        return applied if now - applied >= BEHIND else None

    async def _open(self) -> None:
        store = self._store
        try:
            # No time may be taken from the host's clock, so the database's is read first.
            await store.open(lambda session: self._beat(session, survey=True))
        except Misconfigured as error:
            if not self._was_open:
                raise
            # The settings have worked, so the fault is the server's and may pass.
            store.set_problem(str(error))
            await asyncio.sleep(1)
            raise Unavailable(str(error)) from None
        self._was_open = True

    async def _beat(self, session: Session, survey: bool) -> None:
        if survey:
            await self._survey(session)
        # A node that can write this has its store, even if it has yet to note that.
        self.node.problems = {k: v for k, v in self._problems().items() if k != "store"}
        self.node.minutes = list(self._minutes)
        self.node.seen_at = self._clock.now()
        self.node.caught_up_to = self._behind(self.node.seen_at)
        await session.nodes.beat(self.node)

    async def _survey(self, session: Session) -> None:
        clock = self._clock
        asked = time.monotonic_ns()
        clock.sync(await session.time_ns(), asked, time.monotonic_ns())
        if abs(clock.skew) >= SKEW_WORTH_A_WARNING_MS > abs(self.node.clock_skew):
            log.warning("this host's clock differs from the database's", ahead_ms=clock.skew)
        self.node.clock_skew = clock.skew
        self._surveyed_at = now = clock.now()
        if not self._was_open:
            self.node.started_at = now
            for earlier in await session.nodes.read(now - MINUTES_KEPT * MINUTE_MS):
                if earlier.name == self.node.name and not self._minutes:
                    self._minutes += earlier.minutes
        self._offers.refresh()
        recent = await session.nodes.read(now - LIVE_FOR)
        self.others = [n for n in recent if n.is_live(now) and n.name != self.node.name]
