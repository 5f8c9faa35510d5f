"""Retries and dismissals of more runs than one request could deal with."""

import msgspec
from sqlalchemy import select

from ...model.runs.filter import RunOrder
from ..statements import Query, through
from ..tables import Tables
from ..transaction import Transaction


class RunOrders:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def add(self, order: RunOrder) -> None:
        rows = [(msgspec.msgpack.encode(order),)]
        await self._tx.insert(self._tx.tables.run_orders, rows, columns=("record",))

    async def take(self) -> tuple[int, RunOrder] | None:
        """Lock the oldest that no one else holds."""
        for order_id, record in await self._tx.rows(_oldest):
            return order_id, msgspec.msgpack.decode(record, type=RunOrder)
        return None

    async def save(self, order_id: int, order: RunOrder) -> None:
        table = self._tx.tables.run_orders
        if order.is_done:
            await self._tx.delete(table, [(order_id,)])
        else:
            rows = [(order_id, msgspec.msgpack.encode(order))]
            await self._tx.insert(table, rows, update=("record",))


def _oldest(t: Tables) -> Query:
    query = through(select(t.run_orders), t.run_orders).order_by(t.run_orders.c.id)
    return query.limit(1).with_for_update(skip_locked=True)
