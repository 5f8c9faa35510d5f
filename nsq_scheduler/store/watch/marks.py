"""Marks: the date that each watched row has fired for. Each watch has one set of them.

A set has a version, and a write succeeds only if the version is still the one that was read. So
when two nodes see the same date come, only one fires, and a node that stalled cannot act on what
it read before.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Select, Update, select, update

from ..statements import slot, slots, through
from ..tables import Tables
from ..transaction import Transaction

#: The size of the column that holds a row's key.
MAX_KEY_BYTES = 2500
#: How many of a column's latest fires are kept for people to see.
RECENT_FIRES = 20

#: A row's key, its date, when that was due and when it fired.
Fired = tuple[Any, int, int, int]


class MarkSet(NamedTuple):
    id: int
    #: The identity of the watch that last leased it. None for a set that 0.1.0 made.
    holder: bytes | None
    #: No other watch may take it over before this time.
    leased_until: int


class Marks:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def sets(self) -> list[MarkSet]:
        return [MarkSet(*row) for row in await self._tx.rows(_sets)]

    async def lease(self, mark_set: MarkSet, holder: bytes, until: int) -> bool:
        """Lease a set, creating it if need be. False if another watch has since taken it."""
        table = self._tx.tables.watches
        await self._tx.insert(table, [(mark_set.id, 0)], columns=("id", "turn"), ignore=True)
        ((current,),) = await self._tx.rows(_lock_holder, watch=mark_set.id)
        if current not in (mark_set.holder, holder):
            return False
        await self._tx.post(_set_holder, watch=mark_set.id, holder=holder, until=until)
        return True

    async def read(self, watch: int, keys: Collection[bytes]) -> tuple[int, dict[bytes, bytes]]:
        """The version, and the marks that these rows have."""
        # Read first, so that a change to the marks after this point makes `write` fail.
        versions = await self._tx.rows(_version, watch=watch)
        if not versions:  # `check` asks about a set that does not exist yet.
            return 0, {}
        return versions[0][0], dict(await self._tx.rows(_of_rows, watch=watch, keys=list(keys)))

    async def page(self, watch: int, cursor: bytes, limit: int) -> dict[bytes, bytes]:
        """The marks after the key `cursor`, in key order."""
        return dict(await self._tx.rows(_page, watch=watch, after=cursor, most=limit))

    async def write(
        self, watch: int, version: int, fired: Mapping[bytes, bytes], stale: Collection[bytes]
    ) -> bool:
        """Set the marks of `fired` and remove those of `stale`, if `version` still stands."""
        ((current,),) = await self._tx.rows(_lock_version, watch=watch)
        if current != version:
            return False
        marks = self._tx.tables.marks
        await self._tx.post(_set_version, watch=watch, version=version + 1)
        await self._tx.insert(
            marks, [(watch, *each) for each in fired.items()], update=("fired_for",)
        )
        await self._tx.delete(marks, [(watch, key) for key in stale])
        return True

    async def recent(self, watch: int) -> list[Fired]:
        """Its latest fires, oldest first."""
        ((record,),) = await self._tx.rows(_recent, watch=watch)
        return msgspec.msgpack.decode(record, type=list[Fired]) if record else []

    async def add_recent(self, watch: int, fires: list[Fired]) -> None:
        """After `write`, which locks the set."""
        await self._set_recent(watch, (await self.recent(watch) + fires)[-RECENT_FIRES:])

    async def purge_recent(self, before: int) -> None:
        """Forget old fires, also of watches that no longer run, since their keys may be names."""
        for watch, _, _ in await self.sets():
            if any(at < before for *_, at in await self.recent(watch)):
                await self._tx.post(_lock_version, watch=watch)
                fires = await self.recent(watch)
                await self._set_recent(watch, [each for each in fires if each[3] >= before])

    async def _set_recent(self, watch: int, fires: list[Fired]) -> None:
        await self._tx.post(_set_recent, watch=watch, record=msgspec.msgpack.encode(fires))


def _sets(tables: Tables) -> Select[Any, Any, Any]:
    c = tables.watches.c
    return select(c.id, c.holder, c.held_until).order_by(c.id)


def _get(tables: Tables, name: str) -> Select[Any]:
    return select(tables.watches.c[name]).where(tables.watches.c.id == slot("watch"))


def _set(tables: Tables, **values: Any) -> Update:
    return update(tables.watches).where(tables.watches.c.id == slot("watch")).values(values)


def _lock_holder(tables: Tables) -> Select[Any]:
    return _get(tables, "holder").with_for_update()


def _set_holder(tables: Tables) -> Update:
    return _set(tables, holder=slot("holder"), held_until=slot("until"))


def _version(tables: Tables) -> Select[Any]:
    return _get(tables, "turn")


def _lock_version(tables: Tables) -> Select[Any]:
    return _version(tables).with_for_update()


def _set_version(tables: Tables) -> Update:
    return _set(tables, turn=slot("version"))


def _recent(tables: Tables) -> Select[Any]:
    return _get(tables, "recent")


def _set_recent(tables: Tables) -> Update:
    return _set(tables, recent=slot("record"))


def _marks(tables: Tables) -> Select[Any, Any]:
    c = tables.marks.c
    query = select(c.row_key, c.fired_for).where(c.watch == slot("watch"))
    return through(query, tables.marks)


def _of_rows(tables: Tables) -> Select[Any, Any]:
    return _marks(tables).where(tables.marks.c.row_key.in_(slots("keys")))


def _page(tables: Tables) -> Select[Any, Any]:
    key = tables.marks.c.row_key
    return _marks(tables).where(key > slot("after")).order_by(key).limit(slot("most"))
