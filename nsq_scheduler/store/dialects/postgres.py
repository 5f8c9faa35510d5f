"""PostgreSQL, through psycopg. This module needs the extra `postgres`.

Settings and locks last for one transaction and nothing is prepared, so PgBouncer may give each
transaction another server connection.

A round trip is one message of plain text. Bound arrays would be a little faster, but they take
several messages, and the server has no timeout for a client that freezes between two of them.

The server logs the whole of a message that fails. So the bytes of rows, which hold payloads, go
ahead in a message that only keeps them in settings of the transaction.
"""

import os
import re
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL, Identifier
from psycopg.waiting import wait_async
from sqlalchemy import URL, ClauseElement, ColumnElement, Connection, Table, event, func
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.schema import CreateTable

from ...errors import Misconfigured
from .dialect import IDLE_TIMEOUT_SECONDS, Dialect, Fault, Filtered, Query, Rows
from .literals import SlotCompiler
from .types import Record

_TIMEOUT_MS = IDLE_TIMEOUT_SECONDS * 1000
_WAIT = "SET LOCAL lock_timeout = 1000"
#: 0 would mean no limit. It also covers the short wait of two inserts that both grow a table.
_NO_WAIT = "SET LOCAL lock_timeout = 10;"
_SETTINGS = {
    # These free the locks of a node that freezes between statements, or while it is sent rows.
    "idle_in_transaction_session_timeout": _TIMEOUT_MS,
    "tcp_user_timeout": _TIMEOUT_MS,
    "statement_timeout": _TIMEOUT_MS,
    # Statistics are always behind a queue, so leave the planner nothing but indexes.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "max_parallel_workers_per_gather": 0,
    "jit": "off",
}
_BEGIN = ";".join(
    ["BEGIN ISOLATION LEVEL READ COMMITTED", _WAIT]
    + [f"SET LOCAL {name} = {value}" for name, value in _SETTINGS.items()]
)
#: Stands on both sides of a value that is to be sent ahead.
_AHEAD = "/*ahead*/"
#: An insert of this many timers does not look for their ids first, which would cost a quarter more.
_BULK_ROWS = 200
#: Every claim passes the dead rows at the front of its index, so vacuum after 2% and not 20%.
#: To shrink a table, vacuum would lock all of it.
_STORAGE = "autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false"
#: By SQLSTATE, or by its class, which is the first two characters.
_FAULTS = {
    "23505": Fault.CONFLICT,  # A duplicate key.
    "40": Fault.CONFLICT,  # A deadlock.
    "55P03": Fault.LOCKED,
    **dict.fromkeys(("21", "22", "23", "54", "P0"), Fault.BAD_VALUE),  # P0 is from a trigger.
    **dict.fromkeys(("", "08", "57", "25P03"), Fault.GONE),
}
#: Refusals of a login that waiting will not end. libpq gives them no code.
_DENIED = {
    "authentication failed|no password supplied|role .* (does not exist|is not permitted)"
    "|no such user|permission denied for database": "check the user and password in SQL_URL",
    "pg_hba.conf": "allow this host there, or set SQL_CA if TLS is required",
    "certificate|does not support SSL": "check SQL_CA",
}
#: libpq's names for the options that all our database URLs share.
_TLS_OPTIONS = {"ssl_ca": "sslrootcert", "ssl_cert": "sslcert", "ssl_key": "sslkey"}


def conninfo(url: URL, verify_name: bool, **defaults: Any) -> str:
    """The URL as libpq takes it. Raises Misconfigured."""
    given = {_TLS_OPTIONS.get(name, name): v[-1] for name, v in url.normalized_query.items()}
    if url.query.keys() & _TLS_OPTIONS:
        defaults["sslmode"] = "verify-full" if verify_name else "verify-ca"
    place = url.translate_connect_args(username="user", database="dbname")
    try:
        # No application_name: PgBouncer would leave it in force for a client that sends none.
        return make_conninfo(**{"client_encoding": "UTF8"} | defaults | place | given)
    except psycopg.ProgrammingError as error:
        raise Misconfigured(str(error).strip()) from None


def hang_up(connection: psycopg.BaseConnection[Any]) -> None:
    """Make a statement that waits for a silent server fail now."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as own:
        own.shutdown(socket.SHUT_RDWR)


class _Connection(psycopg.AsyncConnection[Any]):
    async def wait(self, gen: Any, *_: Any, **__: Any) -> Any:
        # When cancelled, the driver's own would go on waiting for a server that may be frozen.
        return await wait_async(gen, self.pgconn.socket, interval=1)


def _literal(value: Any) -> str:
    """A value; a list of values, as an array; or a list of rows, as a query."""
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, bytes):
        return f"decode('{value.hex()}','hex')"
    first = next(iter(value), None)
    if first is None:
        return "NULL"
    if isinstance(first, int):
        # In a subquery, or the planner would estimate the rows for each element.
        return f"(SELECT {_integers(tuple(value))})::int8[]"
    if isinstance(first, bytes):
        return f"ARRAY(SELECT {_column(tuple(value))})"
    return "SELECT " + ",".join([_column(cells, _AHEAD) for cells in zip(*value, strict=True)])


def _integers(values: tuple[int, ...], kind: str = "int8") -> str:
    return "'{" + ",".join(["%d"] * len(values)) % values + "}'::" + kind + "[]"


def _column(cells: tuple[Any, ...], marker: str = "") -> str:
    if isinstance(cells[0], int):
        return f"unnest({_integers(cells)})"
    # The server cuts up one long value much faster than it parses an array of them.
    lengths = tuple(map(len, cells))
    starts = _integers(tuple(accumulate(lengths[:-1], initial=1)), "int4")
    whole = f"(SELECT decode({marker}'{b64encode(b''.join(cells)).decode()}'{marker},'base64'))"
    return f"substr({whole},unnest({starts}),unnest({_integers(lengths, 'int4')}))"


class _Compiler(SlotCompiler, PGCompiler):
    literal = staticmethod(_literal)

    def visit_bindparam(self, bindparam: Any, *args: Any, **options: Any) -> str:
        text = super().visit_bindparam(bindparam, *args, **options)
        # Such as the payload that an UPDATE sets.
        if bindparam.type is Record and bindparam.required and not bindparam.expanding:
            return f"{_AHEAD}{text}::text{_AHEAD}::bytea"
        return text

    def visit_in_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        is_array = getattr(binary.right, "required", False) and not isinstance(
            binary.left, sa.Tuple
        )
        left, right = (self.process(side, **options) for side in (binary.left, binary.right))
        return f"{left} = ANY {right}" if is_array else f"{left} IN {right}"

    def visit_not_in_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return f"(NOT {self.visit_in_op_binary(binary, operator, **options)})"

    def visit_max_func(self, function: Any, **options: Any) -> str:
        argument = self.function_argspec(function, **options)
        if isinstance(function.type, sa.LargeBinary):  # It has no max of bytes before version 18.
            return f"decode(max(encode({argument},'hex') COLLATE \"C\"),'hex')"
        return f"max{argument}"


def _condition_for(index: sa.Index) -> ColumnElement[bool]:
    """True of every row. The planner may use the index only for a statement that implies it.

    That stands in for hints. Any comparison of the first column implies IS NOT NULL. But a state
    that was rare a minute ago may now be every row's, so its index must be asked for by `through`.
    """
    first = index.columns[0]
    if isinstance(first.type, sa.SmallInteger):
        return func.num_nonnulls(first) > 0
    return first.is_not(None)


class Postgres(Dialect):
    errors = (psycopg.Error, OSError)
    begin = (_BEGIN,)
    insert_without_waiting = _NO_WAIT
    time_us_query = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8"
    shorten_idle_timeout = "SELECT set_config('idle_in_transaction_session_timeout', '1s', true)"
    literal = staticmethod(_literal)

    def __init__(self, url: URL, verify_name: bool, max_connections: int) -> None:
        self._database = url.database or ""
        self._conninfo = conninfo(url, verify_name, connect_timeout=2)
        place = f"{url.host}:{url.port or 5432}" if url.host else url.query.get("host", "")
        self.address = f"postgresql://{url.username}@{place}/{url.database}"
        self.max_connections = max_connections
        self.engine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=self._connect,
            use_native_hstore=False,
            pool_size=max_connections,
            max_overflow=0,
            pool_reset_on_return=None,  # Every transaction is ended by then.
            hide_parameters=True,
        )
        event.listen(self.engine.sync_engine, "begin", lambda each: each.exec_driver_sql(_BEGIN))

    async def _connect(self) -> _Connection:
        try:
            try:
                return await self._dial()
            except psycopg.OperationalError as error:
                if f'database "{self._database}" does not exist' not in str(error):
                    raise
            await self._create_database()
            return await self._dial()
        except psycopg.OperationalError as error:
            words = str(error).partition("\n")[0].rpartition("failed: ")[2].strip()
            for pattern, advice in _DENIED.items():
                if re.search(pattern, str(error)):
                    raise Misconfigured(f"{words}; {advice}") from None
            raise psycopg.OperationalError(f"cannot connect: {words}") from None

    async def _dial(self, **changes: Any) -> _Connection:
        return await _Connection.connect(
            self._conninfo, autocommit=True, prepare_threshold=None, **changes
        )

    async def _create_database(self) -> None:
        errors = psycopg.errors
        async with await self._dial(dbname="postgres") as other:
            try:
                with suppress(errors.DuplicateDatabase, errors.UniqueViolation):  # By another node.
                    await other.execute(
                        SQL("CREATE DATABASE {}").format(Identifier(self._database))
                    )
            except errors.InsufficientPrivilege:
                missing = f"the database {self._database!r} does not exist"
                raise Misconfigured(f"{missing}, and this user may not create it") from None

    def check_server(self, connection: Connection) -> None:
        version = connection.dialect.server_version_info or (0,)
        if version < (13,):
            raise Misconfigured(f"the server is PostgreSQL {version[0]}; 13 is the least")

    async def execute(self, driver_connection: Any, statements: list[str]) -> list[Rows]:
        status = driver_connection.pgconn.transaction_status
        if statements == ["ROLLBACK"] and status == TransactionStatus.IDLE:
            return [()]  # The server would log a warning.
        if statements == ["COMMIT"] and status == TransactionStatus.INERROR:
            raise psycopg.errors.TransactionRollback("a statement failed")  # It would not say so.
        text = ";".join([f"{s};{_WAIT}" if s.startswith(_NO_WAIT) else s for s in statements])
        results: list[Rows] = []
        if len(parts := text.split(_AHEAD)) > 1:
            begin = ""
            if statements[0] == _BEGIN:
                begin, parts[0] = _BEGIN, parts[0].removeprefix(_BEGIN)
                results.append(())
            # Not SET, because pg_stat_statements would keep its value.
            names = [f"'nsq_scheduler.value_{number}'" for number in range(len(parts) // 2)]
            keep = [
                f"SELECT set_config({name},{value},true) IS NULL"
                for name, value in zip(names, parts[1::2], strict=True)
            ]
            await driver_connection.execute(";".join([begin, *keep]).encode())
            parts[1::2] = [f"current_setting({name})" for name in names]
        cursor = await driver_connection.execute("".join(parts).encode())
        while True:
            if cursor.pgresult.command_status != b"SET":  # These are parts of other statements.
                results.append(await cursor.fetchall() if cursor.pgresult.ntuples else ())
            if not cursor.nextset():
                return results

    async def check_new(self, count: int, lock_existing: Callable[[], Awaitable[Rows]]) -> None:
        # The insert would fail too, but with an error in the server's log for an everyday reset.
        if count < _BULK_ROWS and await lock_existing():
            raise DBAPIError(None, None, psycopg.errors.UniqueViolation("this id exists"))

    def classify(self, error: BaseException) -> Fault:
        code = getattr(error, "sqlstate", None) or ""
        return _FAULTS.get(code) or _FAULTS.get(code[:2], Fault.REFUSED)

    def abort(self, driver_connection: Any) -> None:
        hang_up(driver_connection)

    def compile(self, statement: ClauseElement) -> str:
        return _Compiler(PGDialect(paramstyle="named"), statement).string  # type: ignore[no-untyped-call]

    def through(self, statement: Filtered, table: Table, index: str) -> Filtered:
        return statement.where(*(_condition_for(i) for i in table.indexes if i.name == index))

    def row_address(self) -> tuple[ColumnElement[str], ...]:
        return (sa.literal_column("ctid"),)

    def at_row_addresses(self) -> ColumnElement[bool]:
        listed = "string_to_array(convert_from({addresses},'UTF8'),' ')::tid[]"
        return sa.literal_column(f"ctid = ANY((SELECT {listed})::tid[])")

    def is_after(self, columns: Sequence[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        return sa.tuple_(*columns) > sa.tuple_(*values)

    def lock(self, row: Query, shared: bool) -> Query:
        # A row's shared locks would pass an exclusive one that waits, for as long as they come.
        [table] = row.get_final_froms()
        key: Any = sa.literal_column(f"'\"{table.description}\"'::regclass::int4")
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        return sa.select(take(key, 0))

    def read_without_waiting(self, statement: str) -> str:
        if statement.startswith("SELECT pg_advisory"):
            return _NO_WAIT + statement
        return statement + " NOWAIT" * statement.endswith("FOR UPDATE")

    def insert_rows(
        self, table: Table, columns: Sequence[str], update: Sequence[str], ignore: bool
    ) -> sa.Insert:
        insert = postgresql.insert(table).from_select(columns, sa.text("{rows}").columns())
        if update:
            changes = {name: insert.excluded[name] for name in update}
            return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
        return insert.on_conflict_do_nothing() if ignore else insert

    def delete_rows(self, table: Table) -> sa.Delete:
        # One lookup for each key. As a join, it could begin by reading the whole table.
        key = table.primary_key.columns
        names = [f"key{number}" for number in range(len(key))]
        rows = sa.text(f"({{rows}}) AS wanted ({','.join(names)})")
        column: ColumnElement[Any]
        found: Query
        if len(key) == 1:
            column, found = key[0], sa.select(sa.column(names[0]))
        else:
            column = sa.column("ctid")
            same = sa.tuple_(*key) == sa.tuple_(*map(sa.column, names))
            found = sa.select(sa.select(column).where(same).correlate(None).scalar_subquery())
        array = func.array(found.select_from(rows).scalar_subquery())
        return sa.delete(table).where(column == sa.any_(array))

    @contextmanager
    def migration_lock(self, connection: Connection, name: str) -> Iterator[None]:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0")
        key = func.hashtextextended(f"nsq-scheduler:{name}", 0)
        connection.execute(sa.select(func.pg_advisory_xact_lock(key)))
        yield

    def create_tables(self, connection: Connection, metadata: sa.MetaData) -> bool:
        run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote
        for table in metadata.tables.values():
            connection.execute(CreateTable(table))
            run(f"ALTER TABLE {quote(table.name)} SET ({_STORAGE})")
            for index in table.indexes:
                # As in the other databases, an index ends with the key, which breaks ties.
                ending = [] if index.unique else table.primary_key.columns.keys()
                columns = ", ".join(map(quote, dict.fromkeys(index.columns.keys() + ending)))
                run(
                    f"CREATE {'UNIQUE ' * bool(index.unique)}INDEX {quote(str(index.name))}"
                    f" ON {quote(table.name)} ({columns})"
                    f" WHERE {self.compile(_condition_for(index))}"
                )
        return True
