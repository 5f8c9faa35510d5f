"""One transaction: statements with a deadline, and the writing of many rows at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import CursorResult, Executable, Integer, Table
from sqlalchemy.ext.asyncio import AsyncConnection

from .backend import Backend
from .tables import Tables

T = TypeVar("T")
Cells = tuple[int | bytes, ...]

#: Seconds. The driver has no read timeout, and a silent server would hang us for good.
STATEMENT_DEADLINE = 5
#: Well under the smallest default `max_allowed_packet`.
STATEMENT_BYTES = 4 * 1024 * 1024


class Transaction:
    def __init__(self, connection: AsyncConnection, backend: Backend, tables: Tables) -> None:
        self.backend = backend
        self.tables = tables
        #: The longest that one statement took, in seconds.
        self.slowest = 0.0
        self._connection = connection
        assert connection.sync_connection is not None
        self._driver = connection.sync_connection.connection.driver_connection

    async def execute(self, statement: Executable | str) -> CursorResult[Any]:
        """Text may hold only table names, integers and what `literals` or `tuples` made."""
        if isinstance(statement, str):
            return await self._in_time(self._connection.exec_driver_sql(statement))
        return await self._in_time(self._connection.execute(statement))

    async def rows(self, statement: Executable | str) -> Sequence[Any]:
        return (await self.execute(statement)).all()

    async def commit(self) -> None:
        await self._in_time(self._connection.commit())

    async def rollback(self) -> None:
        await self._in_time(self._connection.rollback())

    async def time_ns(self) -> int:
        return await self._in_time(self._connection.run_sync(self.backend.time_ns))

    async def insert(
        self,
        table: Table,
        rows: Sequence[Cells],
        *,
        columns: Sequence[str] = (),
        update: Sequence[str] = (),
        ignore: bool = False,
    ) -> None:
        """Insert rows. One that exists has the `update` columns set, is ignored, or is an error."""
        if not rows:
            return
        columns = columns or table.columns.keys()
        verb = self.backend.insert_ignore if ignore else "INSERT"
        head = f"{verb} INTO `{table.name}` ({', '.join(columns)}) VALUES"
        tail = self.backend.upsert_clause(update) if update else ""
        for values in _joined(tuples(table, columns, rows)):
            await self.execute(f"{head} {values} {tail}")

    async def delete(self, table: Table, keys: Sequence[Cells]) -> None:
        """Delete rows by their whole primary key."""
        if not keys:
            return
        columns = table.primary_key.columns.keys()
        # MySQL scans the table instead once a list outgrows the memory that it plans ranges in.
        for start in range(0, len(keys), 2500):
            values = ",".join(tuples(table, columns, keys[start : start + 2500]))
            statement = self.backend.delete_by_key(f"`{table.name}`", ", ".join(columns), values)
            await self.execute(statement)

    async def _in_time(self, statement: Awaitable[T]) -> T:
        abort: Callable[[Any], None] = self.backend.abort
        deadline = asyncio.get_running_loop().call_later(STATEMENT_DEADLINE, abort, self._driver)
        began = time.monotonic()
        try:
            return await statement
        finally:
            deadline.cancel()
            self.slowest = max(self.slowest, time.monotonic() - began)


# The driver's escaping costs more than the server's work, so long lists are written here. Only
# hex digits and integers can come out, and so no value can become SQL.


def literals(names: Iterable[bytes]) -> str:
    """The inside of an `IN (...)`."""
    return "x'" + "',x'".join(map(bytes.hex, names)) + "'"


def tuples(table: Table, columns: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> list[str]:
    numeric = [isinstance(table.c[name].type, Integer) for name in columns]
    template = "(" + ",".join("%d" if number else "x'%s'" for number in numeric) + ")"
    by_column = zip(numeric, zip(*rows, strict=True), strict=True)
    cells = [column if number else map(bytes.hex, column) for number, column in by_column]
    return list(map(template.__mod__, zip(*cells, strict=True)))


def _joined(values: list[str]) -> Iterator[str]:
    """Comma-separated, in pieces that fit in a statement."""
    if len(values) > 1 and sum(map(len, values)) > STATEMENT_BYTES:
        half = len(values) // 2
        yield from _joined(values[:half])
        yield from _joined(values[half:])
    else:
        yield ",".join(values)
