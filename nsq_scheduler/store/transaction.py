"""One transaction: statements with a deadline, and the writing of many rows at once."""

import asyncio
import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Table
from sqlalchemy.exc import DBAPIError

from ..errors import Invalid
from .dialects.dialect import Dialect, Rows
from .statements import (
    Cells,
    KeyQuery,
    Statement,
    Value,
    delete_text,
    finding_and_locking,
    insert_text,
    text_of,
)
from .tables import Tables

T = TypeVar("T")

#: The driver has no read timeout, and a silent server would hang us for good.
STATEMENT_DEADLINE_SECONDS = 5
#: About the most SQL that is sent at once, unless the server takes less.
STATEMENT_BYTES = 2 * 1024 * 1024
#: An integer or a length takes no more, and no more than twice this as text with punctuation.
_CELL_BYTES = 12


@contextmanager
def driver_errors(dialect: Dialect) -> Iterator[None]:
    """Wrap only calls to the driver in this, so that an OSError of our own is no outage."""
    try:
        yield
    except dialect.errors as error:
        raise DBAPIError(None, None, error) from error


class Transaction:
    """Writes are posted: they are sent with the next query, and cost no round trip of their own.

    So an error in a write is raised by a later call, at the latest by `commit`.
    """

    def __init__(
        self, connection: Any, dialect: Dialect, tables: Tables, keep_finished_ms: int, wait: bool
    ) -> None:
        self.dialect = dialect
        self.tables = tables
        self.keep_finished_ms = keep_finished_ms
        #: The longest that one round trip took, in seconds.
        self.slowest = 0.0
        #: Statements that must run outside the transaction.
        self.after_commit: tuple[str, ...] = ()
        #: See `timers.locked`.
        self.row_addresses: dict[int, str] = {}
        self._connection = connection
        #: Whether a locking read waits for a row that another transaction holds.
        self._wait = wait
        self._posted = list(dialect.begin)
        #: The lists that `prefetch` has handed out, by their query's place among the posted.
        self._prefetched: dict[int, list[Any]] = {}
        self._room = min(STATEMENT_BYTES, dialect.max_statement_bytes // 2)

    async def rows(self, statement: Statement | str, **values: Value) -> Sequence[Any]:
        """Run a query, with `values` in its slots."""
        await self.post(statement, **values)
        return await self.flush()

    async def find_and_lock(
        self, wanted: KeyQuery, index: str, limit: int, **values: Value
    ) -> list[Cells]:
        """Find keys through that index, and lock those that are still wanted and not held.

        One locking read of a range would also keep InnoDB's lock on the first row past its end.
        """
        find, lock = finding_and_locking(wanted, index)
        keys = [key for (key,) in await self.rows(find, limit=limit, **values)]
        return list(map(tuple, await self.rows(lock, keys=keys, **values))) if keys else []

    async def prefetch(self, statement: Statement, **values: Value) -> list[Any]:
        """Post a query. The list that is returned gets its rows with the next round trip."""
        await self.post(statement, **values)
        return self._prefetched.setdefault(len(self._posted) - 1, [])

    async def post(self, statement: Statement | str, **values: Value) -> None:
        """Text is sent as it is, so it must hold no value from outside."""
        if not isinstance(statement, str):
            filled = {name: self.dialect.literal(value) for name, value in values.items()}
            statement = text_of(statement, self.tables).format_map(filled)
            if not self._wait:
                statement = self.dialect.read_without_waiting(statement)
        if len(statement) > self.dialect.max_statement_bytes:
            # The server would hang up, and that would look like an outage.
            needed = f"the database needs a max_allowed_packet of {len(statement) + 16:,} bytes"
            raise Invalid("", f"too large to store: {needed}")
        if sum(map(len, self._posted)) + len(statement) > self._room:
            await self.flush()
        self._posted.append(statement)

    async def flush(self) -> Rows:
        """Send what is posted, and wait until it is done. Returns the last statement's rows."""
        statements, self._posted = self._posted, []
        prefetched, self._prefetched = self._prefetched, {}
        if not statements:
            return ()
        results = await self._round_trip(self.dialect.execute(self._connection, statements))
        for place, rows in prefetched.items():
            rows += results[place]
        return results[-1]

    async def _round_trip(self, call: Awaitable[T]) -> T:
        began = time.monotonic()
        deadline = asyncio.get_running_loop().call_later(
            STATEMENT_DEADLINE_SECONDS, self.dialect.abort, self._connection
        )
        try:
            return await call
        except self.dialect.errors as error:
            raise DBAPIError(None, None, error) from error
        finally:
            deadline.cancel()
            self.slowest = max(self.slowest, time.monotonic() - began)

    async def commit(self) -> None:
        # The server stops at the first error, so it never commits after a failed write.
        self._posted += ("COMMIT", *self.after_commit)
        await self.flush()

    async def rollback(self) -> None:
        self._posted, self._prefetched = ["ROLLBACK"], {}
        await self.flush()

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
        prefix: str = "",
    ) -> None:
        """Insert rows. One that exists has the `update` columns set, is ignored, or is an error."""
        if rows:
            names = tuple(columns or table.columns.keys())
            text = prefix + insert_text(table, self.dialect, names, tuple(update), ignore)
            send = partial(self.dialect.insert_prepared, self._connection, text)
            for count in self.dialect.prepared_rows:
                while count <= len(rows) and _size(some := rows[:count]) <= self._room:
                    await self.flush()
                    if not await self._round_trip(send(some)):
                        break
                    rows = rows[count:]
            await self._post_rows(text, rows)

    async def delete(self, table: Table, keys: Sequence[Cells]) -> None:
        """Delete rows by their whole primary key."""
        if keys:
            await self._post_rows(delete_text(table, self.dialect), keys)

    async def _post_rows(self, text: str, rows: Sequence[Cells]) -> None:
        """In as many statements as the rows need."""
        if len(rows) > 1 and 2 * _size(rows) > self._room:
            await self._post_rows(text, rows[: len(rows) // 2])
            await self._post_rows(text, rows[len(rows) // 2 :])
        elif rows:
            head, _, tail = text.partition("{rows}")
            await self.post(f"{head}{self.dialect.literal(rows)}{tail}")


def _size(rows: Sequence[Cells]) -> int:
    """In bytes. As text they take twice as many at most."""
    blobs = [place for place, cell in enumerate(rows[0]) if isinstance(cell, bytes)]
    size = sum([sum(map(len, map(itemgetter(place), rows))) for place in blobs])
    return size + len(rows) * len(rows[0]) * _CELL_BYTES
