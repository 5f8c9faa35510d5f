"""The heartbeat table: which nodes there are and what they can run."""

import msgspec
from msgspec import Struct
from sqlalchemy import delete, insert, select, update

from .transaction import Transaction

#: A node counts as live for this long (ms) after a heartbeat.
LIVE_FOR = 7000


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
    #: How far (ms) its own clock is ahead of the database's.
    clock_skew: int = 0
    #: What keeps it from being ready, by part, and its last hour. These are for people.
    problems: dict[str, str] = {}
    minutes: list[Minute] = []
    stopped: bool = False
    seen_at: int = 0

    def is_live(self, now: int) -> bool:
        return not self.stopped and now - self.seen_at < LIVE_FOR

    def has(self, kind: str, target: str) -> bool:
        targets = self.offers.get(kind, ())
        return targets is None or target in targets


class Nodes:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def beat(self, node: Node) -> None:
        nodes = self._tx.tables.nodes
        key = node.name.encode()
        values = {"seen_at": node.seen_at, "record": msgspec.msgpack.encode(node)}
        if not (
            await self._tx.execute(update(nodes).where(nodes.c.name == key).values(values))
        ).rowcount:
            await self._tx.execute(insert(nodes).values(name=key, **values))

    async def read(self, since: int = 0) -> list[Node]:
        """The nodes seen since then, by name."""
        c = self._tx.tables.nodes.c
        found = await self._tx.rows(select(c.record).where(c.seen_at >= since).order_by(c.name))
        return [msgspec.msgpack.decode(record, type=Node) for (record,) in found]

    async def forget(self, name: str) -> None:
        await self._tx.delete(self._tx.tables.nodes, [(name.encode(),)])

    async def purge(self, before: int) -> None:
        await self._tx.execute(
            delete(self._tx.tables.nodes).where(self._tx.tables.nodes.c.seen_at < before)
        )
