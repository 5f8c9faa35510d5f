"""One transaction: statements with a deadline, and the writing of many rows at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy import Table
from sqlalchemy.exc import DBAPIError

from ..errors import Invalid
from .dialects.dialect import Dialect, Rows
from .statements import (
    Cells,
    Statement,
    Value,
    delete_text,
    insert_text,
    literal,
    row_literals,
    text_of,
)
from .tables import Tables

T = TypeVar("T")

#: Seconds. The driver has no read timeout, and a silent server would hang us for good.
STATEMENT_DEADLINE = 5
#: About the most SQL that is sent at once, unless the server takes less.
STATEMENT_BYTES = 512 * 1024


@contextmanager
def driver_errors(dialect: Dialect) -> Iterator[None]:
    """Around calls to the driver alone, so that an OSError of our own is no outage."""
    try:
        yield
    # Under uvloop a write to a closed socket is a bare RuntimeError.
    except (dialect.driver_error, OSError, RuntimeError) as error:
        raise DBAPIError(None, None, error) from error


class Transaction:
    """Writes are posted, not awaited: they go with the next statement, or ahead of it by `send`.

    So they cost no round trip of their own, and the database can work while Python does. An error
    in one is raised by a later call, at the latest by `commit`.
    """

    def __init__(self, driver_connection: Any, dialect: Dialect, tables: Tables) -> None:
        self.dialect = dialect
        self.tables = tables
        #: The longest that one statement took, in seconds.
        self.slowest = 0.0
        self._driver = driver_connection
        self._posted: list[str] = []
        self._room = min(STATEMENT_BYTES, dialect.max_statement_bytes // 2)
        self._answer: Awaitable[Rows] | None = None

    async def begin(self, wait: bool) -> None:
        """`wait`: whether a statement waits for a locked row before it fails."""
        self._posted = self.dialect.begin(self._driver, wait)
        await self.send()

    async def rows(self, statement: Statement | str, **values: Value) -> Sequence[Any]:
        """Run a query, with `values` in its slots."""
        await self.post(statement, **values)
        return await self.flush()

    async def post(self, statement: Statement | str, **values: Value) -> None:
        """Text is sent as it is, so it must hold no value from outside."""
        if not isinstance(statement, str):
            filled = {name: literal(value) for name, value in values.items()}
            statement = text_of(statement, self.tables).format_map(filled)
        if len(statement) > self.dialect.max_statement_bytes:
            # The server would hang up, and that would look like an outage.
            needed = f"the database needs a max_allowed_packet of {len(statement) + 16:,} bytes"
            raise Invalid("", f"too large to store: {needed}")
        if sum(map(len, self._posted)) + len(statement) > self._room:
            await self.send()
        self._posted.append(statement)

    async def send(self) -> None:
        """Set the database to work on what is posted, without waiting for it to finish."""
        if self._posted:
            await self._dispatch()
            await asyncio.sleep(0)  # uvloop writes to a socket only as its loop turns.

    async def flush(self) -> Rows:
        """Wait until all that is posted has been done. Returns the last statement's rows."""
        if self._posted:
            await self._dispatch()
        return await self._receive()

    async def commit(self) -> None:
        await self.rows("COMMIT")  # The server stops at an error, so it follows no failed write.

    async def rollback(self) -> None:
        self._posted = []
        with suppress(DBAPIError):
            await self._receive()
        await self._in_time(self._driver.rollback())

    async def time_ns(self) -> int | None:
        query = self.dialect.time_us_query
        return int((await self.rows(query))[0][0]) * 1000 if query else None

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
        names = tuple(columns or table.columns.keys())
        text = insert_text(table, self.tables.dialect, names, tuple(update), ignore)
        for values in _joined(row_literals(rows), self._room):
            await self.post(text.format(rows=values))

    async def delete(self, table: Table, keys: Sequence[Cells]) -> None:
        """Delete rows by their whole primary key."""
        if keys:
            for values in _joined(row_literals(keys), self._room):
                await self.post(delete_text(table, self.tables.dialect).format(rows=values))

    async def _dispatch(self) -> None:
        await self._receive()
        statements, self._posted = self._posted, []
        self._answer = await self._in_time(self.dialect.send(self._driver, statements))

    async def _receive(self) -> Rows:
        answer, self._answer = self._answer, None
        return await self._in_time(answer) if answer else ()

    async def _in_time(self, statement: Awaitable[T]) -> T:
        abort: Callable[[Any], None] = self.dialect.abort
        deadline = asyncio.get_running_loop().call_later(STATEMENT_DEADLINE, abort, self._driver)
        began = time.monotonic()
        try:
            with driver_errors(self.dialect):
                return await statement
        finally:
            deadline.cancel()
            self.slowest = max(self.slowest, time.monotonic() - began)


def _joined(values: list[str], room: int) -> Iterator[str]:
    """Comma-separated, in pieces that fit in a statement."""
    if len(values) > 1 and sum(map(len, values)) > room:
        half = len(values) // 2
        yield from _joined(values[:half], room)
        yield from _joined(values[half:], room)
    else:
        yield ",".join(values)
