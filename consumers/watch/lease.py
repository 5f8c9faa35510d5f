"""Decides which set of marks a watch uses, and keeps a lease on it.

A watch whose topic, database, `where` or `offset` has changed takes over the marks of the one that
it replaces, so that no row fires again. It waits while any daemon still runs that one.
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
from ...store.watch.marks import MarkSet

#: A lease lasts for three polls and two renewals, up to this limit.
LONGEST_LEASE_MS = 60_000
RENEW_AFTER_MS = 1000
#: How many marks are compared with the table, to recognise a set that has no holder.
SAMPLE_MARKS = 20


class Identity(msgspec.Struct, frozen=True, order=True):
    """What tells watches apart. It is stored, as the holder of a set of marks."""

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
    def default_id(self) -> int:
        """The id for a new set of marks. A set with no holder was made under this id too."""
        scope = f"{self.database}/{self.topic}" if self.topic else f"{self.database}#model"
        names = [self.name or scope, self.table, self.key, self.column]
        return int.from_bytes(blake2b(msgspec.json.encode(names), digest_size=7).digest())

    def likeness(self, other: "Identity") -> int:
        """How many fields agree. 0 if they differ in name, table, key, column or kind."""
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        same = [ours == theirs for ours, theirs in pairs]
        return sum(same) if all(same[:4]) and bool(self.topic) == bool(other.topic) else 0


def assign(sets: list[MarkSet], watches: Collection[Identity]) -> dict[Identity, MarkSet]:
    """The best matches go first. A watch that matches no set is left out."""
    matches = []
    for marks in sets:
        holder = marks.holder and msgspec.json.decode(marks.holder, type=Identity)
        for watch in watches:
            # A set with no holder is from before watches had an offset or a `where`.
            bare = msgspec.structs.replace(watch, offset=0, where="{}")
            former = holder or (bare if watch.default_id == marks.id else None)
            if former and (likeness := watch.likeness(former)):
                matches.append((-likeness, watch, marks.id, marks))
    found: dict[Identity, MarkSet] = {}
    for _, watch, _, marks in sorted(matches):
        if watch not in found and marks not in found.values():
            found[watch] = marks
    return found


class Lease:
    def __init__(self, host: Host, own: Identity, watches: Collection[Identity]) -> None:
        """`watches` are all those of this node."""
        self._host = host
        self._own = own
        self._holder = msgspec.json.encode(own)
        self._watches = watches
        self._lease_ms = min(3 * host.settings.poll_every + 2 * RENEW_AFTER_MS, LONGEST_LEASE_MS)
        self._leased: MarkSet | None = None
        self._renew_at = 0

    async def find(self, column: WatchedColumn) -> MarkSet:
        """The set that it has or would get, which may not exist yet. Changes nothing."""
        sets = await self._host.store.transact(lambda session: session.marks.sets())
        assigned = assign(sets, self._watches)
        if self._own in assigned:
            return assigned[self._own]
        for marks in sets:
            unused = marks.holder is None and marks not in assigned.values()
            if unused and not self._own.name and await self._matches_rows(marks, column):
                return marks
        taken = {each.id for each in sets}
        return MarkSet(next(id for id in count(self._own.default_id) if id not in taken), None, 0)

    async def renew(self, column: WatchedColumn) -> int:
        """Returns the id of its set. Raises Unreadable while another watch has the lease."""
        while self._leased is None or self._host.clock.now() >= self._renew_at:
            self._leased, marks, now = None, await self.find(column), self._host.clock.now()
            if marks.holder not in (None, self._holder) and marks.leased_until > now:
                raise Unreadable(
                    "waiting to take over from a daemon that watches this column with another "
                    "topic, database, where or offset; if both are to stay, give this one a name"
                )
            if await self._lease_until(marks, now + self._lease_ms):
                self._leased = MarkSet(marks.id, self._holder, 0)
                self._renew_at = self._host.clock.now() + RENEW_AFTER_MS
        return self._leased.id

    async def release(self) -> None:
        leased, self._leased = self._leased, None
        if leased:
            await self._lease_until(leased, 0)

    async def _lease_until(self, marks: MarkSet, until: int) -> bool:
        return await self._host.store.transact(
            lambda session: session.marks.lease(marks, self._holder, until)
        )

    async def _matches_rows(self, marks: MarkSet, column: WatchedColumn) -> bool:
        """Whether most of its first marks are rows of this column, with the dates they have now."""
        sample = await self._host.store.transact(
            lambda session: session.marks.page(marks.id, b"", SAMPLE_MARKS)
        )
        fired = {msgspec.msgpack.decode(k): msgspec.msgpack.decode(v) for k, v in sample.items()}
        with suppress(Unreadable):  # The keys of another table may not even be of this type.
            wanted, others = await off_loop(column.by_key, list(fired))
            return 2 * sum(fired.get(key) == date for key, date in wanted + others) > len(fired)
        return False
