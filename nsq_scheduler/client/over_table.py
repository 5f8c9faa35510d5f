"""Commands as rows of a command table, inserted in the caller's own transaction."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from inspect import iscoroutinefunction
from typing import Any

from ..errors import Invalid
from .commands import Command
from .encoding import array, encode, groups
from .replies import Reply, sent
from .transport import Transport

#: The most that a command may have, and so the most that is put in one row.
ROW_BYTES = 1024 * 1024
#: How each driver writes a parameter. All others, and Django, take `%s`.
_PLACEHOLDERS = {"sqlalchemy": ":command", "sqlite3": "?", "aiosqlite": "?", "asyncpg": "$1"}
#: A connection of these is async. Of SQLAlchemy's and psycopg's, only some are.
_ASYNC_DRIVERS = {"aiosqlite", "aiomysql", "asyncmy", "asyncpg"}


class OverTable(Transport):
    """It neither commits nor closes the connection, and uses it only on the caller's thread."""

    def __init__(self, connection: Any, table: str, blocking: bool) -> None:
        # A pool's wrapper of a DB-API connection is SQLAlchemy's, but takes the driver's SQL.
        inner = getattr(connection, "dbapi_connection", connection)
        packages = [kind.__module__.partition(".")[0] for kind in inner.__class__.__mro__]
        self._driver = next((name for name in packages if name in _PLACEHOLDERS), packages[0])
        self._connection = connection
        placeholder = _PLACEHOLDERS.get(self._driver, "%s")
        self._insert = f"INSERT INTO {table} (command) VALUES ({placeholder})"

        name = type(connection).__name__
        if not hasattr(connection, "execute" if self._driver == "sqlalchemy" else "cursor"):
            raise TypeError(f"over_table needs a connection or a session, not this {name}")
        execute = getattr(connection, "execute", None)
        if blocking == (self._driver in _ASYNC_DRIVERS or iscoroutinefunction(execute)):
            wanted = "AsyncClient" if blocking else "Client"
            raise TypeError(f"with this {name}, use {wanted}.over_table")

    def send(self, commands: list[Command]) -> Future[list[Reply]]:
        for row in _rows(commands):
            if self._driver == "sqlalchemy":
                self._through_sqlalchemy(row)
            else:
                with closing(self._connection.cursor()) as cursor:
                    cursor.execute(self._insert, (row,))
        done: Future[list[Reply]] = Future()
        done.set_result(sent(commands))
        return done

    async def send_async(self, commands: list[Command]) -> list[Reply]:
        for row in _rows(commands):
            if self._driver == "sqlalchemy":
                await self._through_sqlalchemy(row)
            elif self._driver == "asyncpg":
                await self._connection.execute(self._insert, row)
            else:
                async with self._connection.cursor() as cursor:
                    await cursor.execute(self._insert, (row,))
        return sent(commands)

    def close(self) -> None:
        pass

    def _through_sqlalchemy(self, row: str) -> Any:
        from sqlalchemy import text

        return self._connection.execute(text(self._insert), {"command": row})


def _rows(commands: list[Command]) -> Iterator[str]:
    texts = list(map(encode, commands))
    if (size := max(map(len, texts), default=0)) > ROW_BYTES:
        raise Invalid("", f"a command may be 1 MiB at most; this one has {size} bytes")
    for group in groups(texts, ROW_BYTES):
        yield (array(group) if len(group) > 1 else group[0]).decode()
