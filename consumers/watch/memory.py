"""Which stored memory a watch uses.

A watch whose topic, database, `where` or `offset` has changed takes over the memory of the one
that it replaces, so that no row fires again. It waits while any daemon still runs that one.
"""

from collections.abc import Collection
from contextlib import suppress
from hashlib import blake2b
from itertools import count

import msgspec

from ...engine.consumer import Host
from ...engine.threads import off_loop
from ...store.watch.column import WatchedColumn
from ...store.watch.database import Unreadable
from ...store.watch.marks import Memory

#: A hold lasts for three polls and a little, within this limit, and is renewed this often.
LONGEST_HOLD_MS = 60_000
RENEW_AFTER_MS = 1000
#: How many marks are compared with the table, to recognise a memory that names no watch.
SAMPLE_MARKS = 20


class Identity(msgspec.Struct, frozen=True, order=True):
    """What tells watches apart. It is stored, as the holder of a memory."""

    name: str
    table: str
    key: str
    column: str
    database: str
    #: Empty for a model.
    topic: str
    offset: int
    where: str

    @property
    def first_id(self) -> int:
        """The id for a new memory. Those that name no watch were made under it."""
        scope = f"{self.database}/{self.topic}" if self.topic else f"{self.database}#model"
        names = [self.name or scope, self.table, self.key, self.column]
        return int.from_bytes(blake2b(msgspec.json.encode(names), digest_size=7).digest())

    def likeness(self, other: "Identity") -> int:
        """0 unless one could be the other after a change."""
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        same = [ours == theirs for ours, theirs in pairs]
        return sum(same) if all(same[:4]) and bool(self.topic) == bool(other.topic) else 0


def assign(memories: list[Memory], watches: Collection[Identity]) -> dict[Identity, Memory]:
    """The best matches go first. A watch that matches no memory is left out."""
    matches = []
    for memory in memories:
        holder = memory.holder and msgspec.json.decode(memory.holder, type=Identity)
        for watch in watches:
            plain = msgspec.structs.replace(watch, offset=0, where="{}")
            former = holder or (plain if watch.first_id == memory.id else None)
            if former and (likeness := watch.likeness(former)):
                matches.append((-likeness, watch, memory.id, memory))
    found: dict[Identity, Memory] = {}
    for _, watch, _, memory in sorted(matches):
        if watch not in found and memory not in found.values():
            found[watch] = memory
    return found


class Claim:
    def __init__(self, host: Host, own: Identity, watches: Collection[Identity]) -> None:
        """`watches` are all those of this node."""
        self._host = host
        self._own = own
        self._holder = msgspec.json.encode(own)
        self._watches = watches
        self._hold_ms = min(3 * host.settings.poll_every + 2 * RENEW_AFTER_MS, LONGEST_HOLD_MS)
        self._held: Memory | None = None
        self._renew_at = 0

    async def find(self, column: WatchedColumn) -> Memory:
        """The memory that it has or would get, which may not exist yet. Changes nothing."""
        memories = await self._host.store.transact(lambda session: session.marks.memories())
        assigned = assign(memories, self._watches)
        if self._own in assigned:
            return assigned[self._own]
        for memory in memories:
            unclaimed = memory.holder is None and memory not in assigned.values()
            if unclaimed and not self._own.name and await self._describes(memory, column):
                return memory
        taken = {memory.id for memory in memories}
        return Memory(next(id for id in count(self._own.first_id) if id not in taken), None, 0)

    async def hold(self, column: WatchedColumn) -> int:
        """The id of its memory. Raises Unreadable while another watch holds that."""
        while self._held is None or self._host.clock.now() >= self._renew_at:
            self._held, memory, now = None, await self.find(column), self._host.clock.now()
            if memory.holder not in (None, self._holder) and memory.held_until > now:
                raise Unreadable(
                    "waiting to take over from a daemon that watches this column with another "
                    "topic, database, where or offset; if both are to stay, give this one a name"
                )
            if await self._hold_until(memory, now + self._hold_ms):
                self._held = Memory(memory.id, self._holder, 0)
                self._renew_at = self._host.clock.now() + RENEW_AFTER_MS
        return self._held.id

    async def release(self) -> None:
        held, self._held = self._held, None
        if held:
            await self._hold_until(held, 0)

    async def _hold_until(self, memory: Memory, until: int) -> bool:
        return await self._host.store.transact(
            lambda session: session.marks.hold(memory, self._holder, until)
        )

    async def _describes(self, memory: Memory, column: WatchedColumn) -> bool:
        """Whether most of its first marks are rows of this column, with the dates they have now."""
        marks = await self._host.store.transact(
            lambda session: session.marks.page(memory.id, b"", SAMPLE_MARKS)
        )
        fired = {msgspec.msgpack.decode(k): msgspec.msgpack.decode(v) for k, v in marks.items()}
        with suppress(Unreadable):  # The keys of another table may not even be of this type.
            wanted, others = await off_loop(column.by_key, list(fired))
            return 2 * sum(fired.get(key) == date for key, date in wanted + others) > len(fired)
        return False
