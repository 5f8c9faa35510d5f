"""This node's heartbeat. It is also what notices that the database is back."""

import asyncio
from collections.abc import Callable

import structlog

from ...bus.monitor import Monitor
from ...errors import Misconfigured, Unavailable
from ...store.nodes import LIVE_FOR_MS, Node
from ...store.session import Session
from ...store.store import Store
from ..clock import Clock
from ..loop import Alarm, Loop
from ..metrics import MINUTE_MS, MINUTES_KEPT, Metrics
from .capabilities import Capabilities
from .clocks import Clocks

log = structlog.get_logger()

BEAT_EVERY_MS = 2000


class Heartbeat(Loop):
    def __init__(
        self,
        node: Node,
        capabilities: Capabilities,
        clock: Clock,
        clocks: Clocks,
        monitor: Monitor,
        store: Store,
        metrics: Metrics,
        problems: Callable[[], dict[str, str]],
    ) -> None:
        super().__init__(Alarm(clock))
        self.node = node
        self._capabilities = capabilities
        self._clock = clock
        self._clocks = clocks
        self._monitor = monitor
        self._store = store
        self._minutes = metrics.minutes
        self._problems = problems
        #: The other live nodes, as of the last heartbeat.
        self.others: list[Node] = []
        #: Of the process whose heartbeat, under the same name, this one's first wrote over.
        self.replaced_instance = node.instance
        self._was_open = False
        #: The nsqd that each node's heartbeat named when this one started.
        self._told_of: dict[str, set[str]] = {}

    async def step(self, wanted_at: int) -> int:
        await (self._open() if self._store.problem else self.report())
        return self.node.seen_at + BEAT_EVERY_MS

    async def report(self) -> None:
        """Read the clock and the other nodes, and write the heartbeat."""
        await self._store.transact(self._beat)

    async def leave(self, forget: bool) -> None:
        """Say that this node has stopped. Unless forgotten, it stays listed with what it ran."""
        self.node.stopped, self.node.nsqds = True, self._monitor.discovered
        self.node.minutes = list(self._minutes)
        await self._store.transact(
            lambda session: (
                session.nodes.forget(self.node.name) if forget else session.nodes.beat(self.node)
            )
        )

    async def _open(self) -> None:
        store = self._store
        try:
            # The host's clock may be wrong, so the others are read before any work is done.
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
        self.node.nsqds = self._monitor.discovered
        self.node.seen_at = self._clock.now()
        await session.nodes.beat(self.node)

    async def _survey(self, session: Session) -> None:
        node, clocks = self.node, self._clocks
        await clocks.read_database(session)
        now = self._clock.now()
        if not self._was_open:
            node.started_at = now
            known = await session.nodes.read()
            last_seen_at = max([each.seen_at for each in known], default=0)
            for earlier in known:
                if last_seen_at - earlier.seen_at < LIVE_FOR_MS:
                    self._monitor.remember(earlier.nsqds)
                    self._told_of[earlier.instance] = set(earlier.nsqds)
                if earlier.name == node.name and earlier.instance != node.instance:
                    self.replaced_instance = earlier.instance
                is_recent = earlier.seen_at >= now - MINUTES_KEPT * MINUTE_MS
                if earlier.name == node.name and is_recent and not self._minutes:
                    self._minutes += earlier.minutes
                    clocks.corrections_ms = earlier.corrections_ms
        self._capabilities.refresh()
        recent = await session.nodes.read(now - LIVE_FOR_MS)
        self._follow_informants(recent)
        live = [each for each in recent if each.is_live(now) and each.instance != node.instance]
        for other in live:
            # Before our first heartbeat, it may be that of a process which was just killed.
            if other.name == node.name and self._was_open:
                self._resolve_name_clash(other)
        self.others = [each for each in live if each.name != node.name]
        by_age = sorted([node, *self.others], key=lambda each: each.started_at)
        clocks.shared_corrections_ms = [each.corrections_ms for each in by_age]
        node.clock_skews_ms, node.corrections_ms = clocks.skews_ms, clocks.corrections_ms

    def _follow_informants(self, recent: list[Node]) -> None:
        """Stop waiting for an nsqd once every node that told us of it has seen it go."""
        before = set().union(*self._told_of.values())
        for other in recent:
            if other.instance in self._told_of:
                self._told_of[other.instance].intersection_update(other.nsqds)
        self._monitor.forget(before.difference(*self._told_of.values()))

    def _resolve_name_clash(self, namesake: Node) -> None:
        """Of two live nodes with one name, the younger or a stopping one takes another name."""
        node = self.node
        if node.stopped or (node.started_at, node.instance) > (
            namesake.started_at,
            namesake.instance,
        ):
            node.name += f"/{node.instance}"
        if not node.stopped:
            log.error(
                "another live node has this NODE_NAME", name=namesake.name, going_by=node.name
            )
