"""This node's heartbeat. It is also what notices that the database is back."""

import asyncio
import time

import structlog

from .. import __version__
from ..errors import Invalid, Misconfigured, Unavailable
from ..model.action import Work
from ..store import nodes
from ..store.nodes import Node
from ..store.transaction import Transaction
from ..validation import unknown
from .catch_up import CatchUp
from .context import Context
from .loop import AT_ONCE, Loop

log = structlog.get_logger()

BEAT_EVERY = 2000
#: A node tells the others when a command has waited this long (ms), and repeats it as often.
BEHIND = 50
#: Nothing announces that a connection has fallen silent, so it looks this often (ms).
LOOK_EVERY = 250
SKEW_WORTH_A_WARNING = 500


class Presence(Loop):
    def __init__(self, context: Context, catch_up: CatchUp) -> None:
        super().__init__(context.heartbeat_due)
        self._context = context
        self._catch_up = catch_up
        settings = context.settings
        self.node = Node(settings.node, __version__, context.clock.now(), settings.node_roles)
        self._refresh_offers()
        #: The other live nodes, as of the last heartbeat.
        self.others: list[Node] = []
        self._surveyed_at = 0
        self._was_open = False

    async def step(self, wanted_at: int) -> int:
        database, now = self._context.database, self._context.clock.now()
        if database.problem:
            await self._open()
        elif not 0 <= now - self._surveyed_at < BEAT_EVERY:
            await self.report(survey=True)
        elif self._has_news(now):
            await self.report()
        now = self._context.clock.now()
        applied = self._catch_up.worth_waiting_for(now)
        if self.node.caught_up_to is not None:
            return now + BEHIND
        if applied < now:
            return max(applied + BEHIND, AT_ONCE)
        return now + LOOK_EVERY if self.others else self._surveyed_at + BEAT_EVERY

    async def report(self, survey: bool = False) -> None:
        """Write the heartbeat now. A survey also reads the clock and the other nodes."""
        await self._context.database.transact(lambda tx: self._beat(tx, survey))

    async def leave(self, forget: bool) -> None:
        """Say that this node has stopped. Unless forgotten, it stays listed with what it ran."""
        self.node.stopped, self.node.caught_up_to = True, None
        await self._context.database.transact(
            lambda tx: nodes.forget(tx, self.node.name) if forget else nodes.beat(tx, self.node)
        )

    def can_run(self, kind: str, target: str, role: str, node: str) -> bool:
        me = self.node
        return me.has(kind, target) and role in ("", *me.roles) and node in ("", me.name)

    async def check_offered(self, tx: Transaction, action: Work) -> None:
        """Refuse a script or function that no node is known to have."""
        if self.node.has(action.type, action.target):
            return
        self._refresh_offers()
        # Stopped nodes count, so that nothing is refused while one restarts.
        known = [self.node, *await nodes.read(tx)]
        role = action.node.role
        if role and not any(role in node.roles for node in known):
            return  # The first node of that role may bring it.
        if not any(node.has(action.type, action.target) for node in known):
            names = {name for node in known for name in node.offers.get(action.type) or ()}
            raise Invalid("action.name", unknown(f"{action.type} name", action.target, names))

    def _has_news(self, now: int) -> bool:
        told, behind = self.node.caught_up_to, self._behind(now)
        if told is None or behind is None or behind < told:
            return behind != told
        # Far behind, the exact place matters less than getting on.
        return now - self.node.seen_at >= min((now - behind) // 4, 10 * BEHIND)

    def _behind(self, now: int) -> int | None:
        applied = self._catch_up.worth_waiting_for(now)
        return applied if now - applied >= BEHIND else None

    async def _open(self) -> None:
        database = self._context.database
        try:
            # No time may be taken from the host's clock, so the database's is read first.
            await database.open(lambda tx: self._beat(tx, survey=True))
        except Misconfigured as error:
            if not self._was_open:
                raise
            # The settings have worked, so the fault is the server's and may pass.
            database.set_problem(str(error))
            await asyncio.sleep(1)
            raise Unavailable(str(error)) from None
        self._was_open = True

    async def _beat(self, tx: Transaction, survey: bool) -> None:
        if survey:
            await self._survey(tx)
        self.node.seen_at = self._context.clock.now()
        self.node.caught_up_to = self._behind(self.node.seen_at)
        await nodes.beat(tx, self.node)

    async def _survey(self, tx: Transaction) -> None:
        clock = self._context.clock
        asked = time.monotonic_ns()
        clock.sync(await tx.time_ns(), asked, time.monotonic_ns())
        if abs(clock.skew) >= SKEW_WORTH_A_WARNING > abs(self.node.clock_skew):
            log.warning("this host's clock differs from the database's", ahead_ms=clock.skew)
        self.node.clock_skew = clock.skew
        self._surveyed_at = now = clock.now()
        if not self._was_open:
            self.node.started_at = now
        self._refresh_offers()
        recent = await nodes.read(tx, now - nodes.LIVE_FOR)
        self.others = [n for n in recent if n.is_live(now) and n.name != self.node.name]

    def _refresh_offers(self) -> None:
        for name, kind in self._context.work_types.items():
            targets = kind.targets(self._context.settings)
            self.node.offers[name] = None if targets is None else frozenset(targets)
