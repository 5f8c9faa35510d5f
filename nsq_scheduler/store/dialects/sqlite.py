"""SQLite, through aiosqlite. A transaction locks the whole file, so rows need no locks."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy import URL, ClauseElement, Connection, Table, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler, SQLiteDialect
from sqlalchemy.ext.asyncio import create_async_engine

from ...errors import Misconfigured
from .dialect import Dialect, Fault, Filtered, Rows
from .literals import SlotCompiler

_BEGIN = "BEGIN IMMEDIATE"
_CONFLICTS = ("SQLITE_BUSY", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY")


class _Compiler(SlotCompiler, SQLiteCompiler):
    def get_from_hint_text(self, table: Any, text: str | None) -> str | None:
        return text


class SQLite(Dialect):
    max_connections = 1
    errors = (sqlite3.Error, OSError, RuntimeError)
    begin = (_BEGIN,)
    drop_copies = ("PRAGMA wal_checkpoint(TRUNCATE)",)

    def __init__(self, path: str) -> None:
        self.address = f"sqlite:///{path}"
        self.engine = create_async_engine(
            URL.create("sqlite+aiosqlite", database=path),
            # We send BEGIN ourselves. Statements hold their rows, so caching them wastes memory.
            connect_args={"isolation_level": None, "timeout": 1, "cached_statements": 0},
            pool_size=1,
            max_overflow=0,
            pool_reset_on_return=None,  # Every transaction is ended by then.
            hide_parameters=True,
        )
        event.listen(self.engine.sync_engine, "connect", _make_durable)
        event.listen(self.engine.sync_engine, "begin", _lock_for_writing)

    def check_server(self, connection: Connection) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise Misconfigured(f"SQLite is {sqlite3.sqlite_version}; 3.35 is the least")

    async def execute(self, driver_connection: Any, statements: list[str]) -> list[Rows]:
        return [await driver_connection.execute_fetchall(each) for each in statements]

    def compile(self, statement: ClauseElement) -> str:
        return _Compiler(SQLiteDialect(paramstyle="named"), statement).string

    def through(self, statement: Filtered, table: Table, index: str) -> Filtered:
        hint = f"INDEXED BY `{index}`"
        return statement.with_hint(selectable=table, text=hint) if index else statement

    def insert_rows(
        self, table: Table, columns: Sequence[str], update: Sequence[str], ignore: bool
    ) -> sa.Insert:
        insert = sqlite.insert(table).from_select(columns, sa.text("VALUES {rows}").columns())
        if update:
            return insert.on_conflict_do_update(set_={n: insert.excluded[n] for n in update})
        return insert.prefix_with("OR IGNORE") if ignore else insert

    def delete_rows(self, table: Table) -> sa.Delete:
        # A bare list of rows would scan the table. And SQLite takes the first column's type for
        # all, so unless the last leads, it reads every row that shares the first.
        key = list(table.primary_key)
        values: list[Any] = [sa.column(f"column{number}") for number in range(len(key), 0, -1)]
        rows = sa.select(*values).select_from(sa.text("(VALUES {rows})"))
        return sa.delete(table).where(sa.tuple_(*reversed(key)).in_(rows))

    def classify(self, error: BaseException) -> Fault:
        if getattr(error, "sqlite_errorname", "").startswith(_CONFLICTS):
            return Fault.CONFLICT
        if isinstance(error, sqlite3.DataError | sqlite3.IntegrityError):
            return Fault.BAD_VALUE
        return Fault.REFUSED

    def migration_lock(self, connection: Connection, name: str) -> AbstractContextManager[None]:
        return nullcontext()


def _make_durable(connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA journal_mode = WAL")
    cursor.execute("PRAGMA synchronous = FULL")
    cursor.execute("PRAGMA secure_delete = ON")
    cursor.close()


def _lock_for_writing(connection: Connection) -> None:
    connection.exec_driver_sql(_BEGIN)
