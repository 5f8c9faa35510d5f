"""Which date each watched row has fired for. One watch's marks are its memory.

Marks change only in the turn in which they were read. So of two nodes that saw the same date
arrive one fires, and a node that stalled cannot act on what it saw before.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Select, Update, select, update

from ..statements import slot, slots, through
from ..tables import Tables
from ..transaction import Transaction

#: The size of the column that holds a row's key.
MAX_KEY_BYTES = 2500


class Memory(NamedTuple):
    id: int
    #: Says which watch uses it. None until one has, since the tables were migrated.
    holder: bytes | None
    #: No other watch may take it over before this time.
    held_until: int


class Marks:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def memories(self) -> list[Memory]:
        return [Memory(*row) for row in await self._tx.rows(_memories)]

    async def hold(self, memory: Memory, holder: bytes, until: int) -> bool:
        """Take a memory, or make it, unless another watch has taken it since it was read."""
        table = self._tx.tables.watches
        await self._tx.insert(table, [(memory.id, 0)], columns=("id", "turn"), ignore=True)
        ((current,),) = await self._tx.rows(_lock_holder, watch=memory.id)
        if current not in (memory.holder, holder):
            return False
        await self._tx.post(_set_holder, watch=memory.id, holder=holder, until=until)
        return True

    async def read(self, watch: int, keys: Collection[bytes]) -> tuple[int, dict[bytes, bytes]]:
        """The turn, and the marks that these rows have."""
        # First, so that any change to the marks that we go on to read also ends this turn.
        turns = await self._tx.rows(_turn, watch=watch)
        if not turns:  # `check` asks about a memory that is yet to be made.
            return 0, {}
        return turns[0][0], dict(await self._tx.rows(_of_rows, watch=watch, keys=list(keys)))

    async def page(self, watch: int, after: bytes, limit: int) -> dict[bytes, bytes]:
        """The next marks, in the order of their keys."""
        return dict(await self._tx.rows(_page, watch=watch, after=after, most=limit))

    async def write(
        self, watch: int, turn: int, fired: Mapping[bytes, bytes], over: Collection[bytes]
    ) -> bool:
        """Set the marks of `fired` and remove those of `over`, unless the turn has passed."""
        ((current,),) = await self._tx.rows(_lock_turn, watch=watch)
        if current != turn:
            return False
        marks = self._tx.tables.marks
        await self._tx.post(_set_turn, watch=watch, turn=turn + 1)
        await self._tx.insert(
            marks, [(watch, *each) for each in fired.items()], update=("fired_for",)
        )
        await self._tx.delete(marks, [(watch, key) for key in over])
        return True

    async def recent(self, watch: int) -> bytes | None:
        """The record of its latest fires."""
        ((record,),) = await self._tx.rows(_recent, watch=watch)
        return record  # type: ignore[no-any-return]

    async def set_recent(self, watch: int, record: bytes) -> None:
        await self._tx.post(_set_recent, watch=watch, record=record)


def _memories(tables: Tables) -> Select[Any, Any, Any]:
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


def _turn(tables: Tables) -> Select[Any]:
    return _get(tables, "turn")


def _lock_turn(tables: Tables) -> Select[Any]:
    return _turn(tables).with_for_update()


def _set_turn(tables: Tables) -> Update:
    return _set(tables, turn=slot("turn"))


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
