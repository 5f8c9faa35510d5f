"""The heartbeat table: which nodes there are and what they can run."""

import msgspec
from msgspec import Struct
from sqlalchemy import select

from ..model.limit import UNLIMITED
from ..model.runs.run import Route
from .statements import Query, slot
from .tables import Tables
from .transaction import Transaction

#: A node counts as live for this long after a heartbeat.
LIVE_FOR_MS = 7000


class Minute(Struct, array_like=True):
    """What a node fired in the minute that began `at`."""

    at: int
    fires: int = 0
    worst_lateness_ms: int = 0


class Node(Struct, omit_defaults=True):
    name: str
    version: str
    started_at: int
    roles: tuple[str, ...] = ()
    #: By action type, the targets that it has, or None for any.
    offers: dict[str, frozenset[str] | None] = {}
    #: Tells it from another process of the same name.
    instance: str = ""
    #: How far each clock that it reads is ahead, and what it adds to a wrong nsqd's timestamps.
    clock_skews_ms: dict[str, int] = {}
    corrections_ms: dict[str, int] = {}
    #: The HTTP URL of each nsqd that it knows from nsqlookupd, for the next node that starts.
    nsqds: dict[str, str] = {}
    #: What keeps it from being ready, by part, and its last hour. These are for people.
    problems: dict[str, str] = {}
    minutes: list[Minute] = []
    stopped: bool = False
    seen_at: int = 0

    def is_live(self, now: int) -> bool:
        return not self.stopped and now - self.seen_at < LIVE_FOR_MS

    def can_take(self, route: Route) -> bool:
        in_place = route.role in ("", *self.roles) and route.node in ("", self.name)
        return in_place and self.has(route.type, route.target)

    def has(self, kind: str, target: str) -> bool:
        targets = self.offers.get(kind, ())
        return targets is None or target in targets


class Nodes:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def beat(self, node: Node) -> None:
        row = node.name.encode(), node.seen_at, msgspec.msgpack.encode(node)
        await self._tx.insert(self._tx.tables.nodes, [row], update=("seen_at", "record"))

    async def read(self, since: int = 0) -> list[Node]:
        """The nodes seen since then, by name."""
        found = await self._tx.rows(_seen, since=since)
        return [msgspec.msgpack.decode(record, type=Node) for (record,) in found]

    async def forget(self, name: str) -> None:
        await self._tx.delete(self._tx.tables.nodes, [(name.encode(),)])

    async def purge(self, before: int) -> None:
        found = await self._tx.find_and_lock(_old, "", UNLIMITED, before=before)
        await self._tx.delete(self._tx.tables.nodes, found)


def _seen(tables: Tables) -> Query:
    c = tables.nodes.c
    return select(c.record).where(c.seen_at >= slot("since")).order_by(c.name)


def _old(tables: Tables) -> Query:
    c = tables.nodes.c
    return select(c.name).where(c.seen_at < slot("before"))
