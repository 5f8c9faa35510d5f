"""Which date each watched row has fired for.

Marks change only in the turn in which they were read. So of two nodes that saw the same date
arrive one fires, and a node that stalled cannot act on what it saw before.
"""

from collections.abc import Collection, Mapping

from sqlalchemy import select, update

from ..transaction import Transaction, literals

#: The size of the column that holds a row's key.
MAX_KEY_BYTES = 2500


class Marks:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def register(self, watch: int) -> None:
        await self._tx.insert(
            self._tx.tables.watches, [(watch, 0)], columns=("id", "turn"), ignore=True
        )

    async def read(self, watch: int, keys: Collection[bytes]) -> tuple[int, dict[bytes, bytes]]:
        """The turn, and the marks that these rows have."""
        watches = self._tx.tables.watches
        # First, so that any change to the marks that we go on to read also ends this turn.
        ((turn,),) = await self._tx.rows(select(watches.c.turn).where(watches.c.id == watch))
        found = await self._tx.rows(
            f"SELECT row_key, fired_for FROM `{self._tx.tables.marks.name}`"
            f" {self._tx.backend.by_primary_key}"
            f" WHERE watch = {watch} AND row_key IN ({literals(keys)})"
        )
        return turn, dict(found)

    async def page(self, watch: int, after: bytes, limit: int) -> list[bytes]:
        """The next keys that have a mark."""
        marks = self._tx.tables.marks
        query = select(marks.c.row_key).where(marks.c.watch == watch, marks.c.row_key > after)
        return [key for (key,) in await self._tx.rows(query.order_by(marks.c.row_key).limit(limit))]

    async def write(
        self, watch: int, turn: int, fired: Mapping[bytes, bytes], over: Collection[bytes]
    ) -> bool:
        """Set the marks of `fired` and remove those of `over`, unless the turn has passed."""
        watches, marks = self._tx.tables.watches, self._tx.tables.marks
        ending = update(watches).where(watches.c.id == watch, watches.c.turn == turn)
        if not (await self._tx.execute(ending.values(turn=turn + 1))).rowcount:
            return False
        await self._tx.insert(
            marks, [(watch, *mark) for mark in fired.items()], update=("fired_for",)
        )
        await self._tx.delete(marks, [(watch, key) for key in over])
        return True
