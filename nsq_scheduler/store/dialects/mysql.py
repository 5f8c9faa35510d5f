"""MySQL and MariaDB, through aiomysql."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import blake2b
from typing import Any

import aiomysql
import sqlalchemy as sa
from pymysql.constants import CLIENT, COMMAND, ER
from sqlalchemy import URL, ClauseElement, Connection, Table, event, func, select
from sqlalchemy.dialects import mysql
from sqlalchemy.dialects.mysql.base import MySQLCompiler, MySQLDialect
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import create_async_engine

from ...errors import Misconfigured
from . import mysql_prepared
from .dialect import IDLE_TIMEOUT_SECONDS, Dialect, Fault, Filtered, Rows
from .literals import SlotCompiler
from .mysql_results import read_results

CONNECT_DEADLINE_SECONDS = 2.5
#: A migration waits this long for a dump to end.
MIGRATION_LOCK_WAIT_SECONDS = 3600

_SESSION = (
    "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00',"
    f" wait_timeout = {IDLE_TIMEOUT_SECONDS}, net_write_timeout = {IDLE_TIMEOUT_SECONDS},"
    f" net_read_timeout = {IDLE_TIMEOUT_SECONDS}, innodb_lock_wait_timeout = 1,"
    # For the locks of a dump or an ALTER. The server would wait on, long after we had left.
    " lock_wait_timeout = 1"
    # MariaDB would turn a long IN list into a subquery, and lock more rows than it names.
    " /*M! , in_predicate_conversion_threshold = 0 */"
    # MySQL would scan, and so wait for every lock, once such a list outgrows its planner's memory.
    " /*!80000 , range_optimizer_max_mem_size = 0 */"
)
_NO_LOCK_WAIT = "SET STATEMENT innodb_lock_wait_timeout = 0 FOR "
_LOCKING_READ_ENDS = ("FOR UPDATE", "FOR SHARE", "LOCK IN SHARE MODE")
_IS_GALERA = "SHOW VARIABLES WHERE Variable_name = 'wsrep_on' AND Value = 'ON'"
_FAULTS = {
    ER.DUP_ENTRY: Fault.CONFLICT,
    ER.LOCK_DEADLOCK: Fault.CONFLICT,
    ER.LOCK_WAIT_TIMEOUT: Fault.LOCKED,
    3572: Fault.LOCKED,  # MySQL's error for NOWAIT.
    4031: Fault.GONE,  # MySQL's last words to a client that was silent for too long.
    1644: Fault.BAD_VALUE,  # Raised by a trigger.
}
#: Refusals of a login that waiting will not end, each with what to do about it.
_DENIED = {
    # MariaDB also gives this one to a client that lacks the TLS which it requires.
    ER.ACCESS_DENIED_ERROR: "check SQL_USER and SQL_PASSWORD, and set SQL_CA if TLS is required",
    **dict.fromkeys((ER.DBACCESS_DENIED_ERROR, 1698), "check SQL_USER and SQL_PASSWORD"),
    **dict.fromkeys((1820, 1862), "the password has expired, so change it and SQL_PASSWORD"),
    # Locked by hand or for failed logins: two codes of MySQL's, and two of MariaDB's.
    **dict.fromkeys((3118, 3955, 4150, 4151), "unlock the account, or change SQL_USER"),
    3159: "set SQL_CA to connect with TLS",  # The server has require_secure_transport.
}


class _Connection(aiomysql.Connection):  # type: ignore[misc]
    @cached_property
    def prepared(self) -> dict[tuple[str, int], bytes]:
        return {}

    def escape(self, value: object) -> Any:
        # The driver's own escaping of bytes is broken with current PyMySQL.
        return f"x'{value.hex()}'" if isinstance(value, bytes) else super().escape(value)

    async def _request_authentication(self) -> None:
        # The driver would carry on in plaintext.
        if self._ssl_context and not self.server_capabilities & CLIENT.SSL:
            raise Misconfigured("SQL_CA: TLS is required, and the server does not offer it")
        await super()._request_authentication()


class _Compiler(SlotCompiler, MySQLCompiler):
    pass


class MySQL(Dialect):
    errors = (aiomysql.MySQLError, OSError, RuntimeError)
    # Not UNIX_TIMESTAMP, which ends in 2038 on older servers.
    time_us_query = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
    shorten_idle_timeout = "SET SESSION wait_timeout = 1"
    commits_ddl = True
    # Few sizes, since the server keeps a statement for each. The first is a whole batch.
    prepared_rows = (2000, 400)

    def __init__(self, url: URL, tls: ssl.SSLContext | None, max_connections: int) -> None:
        self._url = url
        self._tls = tls
        self._is_mariadb = False
        self.address = f"mysql://{url.username}@{url.host}:{url.port or 3306}/{url.database}"
        self.max_connections = max_connections
        self.engine = create_async_engine(
            "mysql+aiomysql://",
            async_creator=self._connect,
            # REPEATABLE READ locks gaps, which blocks inserts and deadlocks on missing ids.
            isolation_level="READ COMMITTED",
            pool_size=max_connections,
            max_overflow=0,
            # Every transaction is ended by then, and this ROLLBACK would have no deadline.
            pool_reset_on_return=None,
            hide_parameters=True,
        )
        event.listen(self.engine.sync_engine, "checkin", _note_use)
        event.listen(self.engine.sync_engine, "checkout", _refuse_if_timed_out)

    async def _connect(self) -> _Connection:
        url = self._url
        connection = _Connection(
            host=url.host or "localhost",
            port=url.port or 3306,
            unix_socket=url.query.get("unix_socket"),
            user=url.username,
            # The driver encodes it as Latin-1, and the server expects UTF-8.
            password=(url.password or "").encode().decode("latin-1"),
            charset="utf8mb4",
            ssl=self._tls,
            init_command=_SESSION,
            # Else an UPDATE that changes nothing counts no row, as if the row were missing.
            client_flag=CLIENT.FOUND_ROWS,
            program_name="nsq-scheduler",
        )
        try:
            async with asyncio.timeout(CONNECT_DEADLINE_SECONDS):
                await connection._connect()
                await self._select_database(connection)
                if await connection.query(_IS_GALERA):
                    # After a failover, Galera's new writer may not yet have applied a cancel.
                    await connection.query("SET SESSION wsrep_sync_wait = 1")
                else:
                    # Else the binary log gets each row twice, payload and all, at every change.
                    with suppress(aiomysql.OperationalError):  # On MySQL it takes a privilege.
                        await connection.query("SET SESSION binlog_row_image = MINIMAL")
        except BaseException as error:
            connection.close()
            cause = error.__cause__
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise Misconfigured(f"SQL_CA: {cause.verify_message}") from None
            if isinstance(error, aiomysql.OperationalError) and error.args[0] in _DENIED:
                code, words = error.args
                raise Misconfigured(f"{words.rstrip('.')}; {_DENIED[code]}") from None
            if isinstance(cause, OSError):  # The driver's own text leaves out why.
                raise aiomysql.OperationalError(error.args[0], f"cannot connect: {cause}") from None
            raise
        return connection

    async def _select_database(self, connection: _Connection) -> None:
        name = self._url.database or ""
        try:
            await connection.select_db(name)
        except aiomysql.MySQLError as error:
            if error.args[0] != ER.BAD_DB_ERROR:
                raise
            await connection.query(f"CREATE DATABASE IF NOT EXISTS `{name.replace('`', '``')}`")
            await connection.select_db(name)

    def check_server(self, connection: Connection) -> None:
        # SHOW leaves out a variable that the server lacks, and MySQL is to drop binlog_format.
        names = "'version', 'log_bin', 'binlog_format', 'max_allowed_packet'"
        query = f"SHOW VARIABLES WHERE Variable_name IN ({names})"
        found: dict[str, str] = dict(map(tuple, connection.exec_driver_sql(query)))
        version = found["version"]
        self.max_statement_bytes = int(found["max_allowed_packet"]) - 16
        self._is_mariadb = "mariadb" in version.lower()
        self.insert_without_waiting = _NO_LOCK_WAIT if self._is_mariadb else ""
        needed = (10, 6) if self._is_mariadb else (8, 0, 1)
        if (connection.dialect.server_version_info or ()) < needed:
            raise Misconfigured(f"the server is {version}; MariaDB 10.6 or MySQL 8.0 is the least")
        if found.get("log_bin") == "ON" and found.get("binlog_format") == "STATEMENT":
            raise Misconfigured("the server's binlog_format is STATEMENT; set it to ROW or MIXED")

    async def execute(self, driver_connection: Any, statements: list[str]) -> list[Rows]:
        await driver_connection._execute_command(COMMAND.COM_QUERY, ";".join(statements))
        return await read_results(driver_connection._reader, len(statements))

    async def insert_prepared(self, driver_connection: Any, text: str, rows: Rows) -> bool:
        prepared, key = driver_connection.prepared, (text, len(rows))
        try:
            if key not in prepared:
                prepared[key] = await mysql_prepared.prepare(driver_connection, text, rows)
        except aiomysql.OperationalError as error:
            if error.args[0] != ER.MAX_PREPARED_STMT_COUNT_REACHED:
                raise
            return False  # That limit is the whole server's, so another program can use it up.
        await mysql_prepared.execute(driver_connection, prepared[key], rows)
        return True

    async def check_new(self, count: int, lock_existing: Callable[[], Awaitable[Rows]]) -> None:
        if not self._is_mariadb:  # MySQL's insert would wait for a second at the least.
            await lock_existing()

    def compile(self, statement: ClauseElement) -> str:
        return _Compiler(MySQLDialect(paramstyle="named"), statement).string

    def through(self, statement: Filtered, table: Table, index: str) -> Filtered:
        hint = f"FORCE INDEX (`{index}`)" if index else "FORCE INDEX (PRIMARY)"
        if isinstance(statement, sa.Delete):  # Only its form for several tables takes a hint.
            hint = f"USING `{table.name}` {hint}"
            # Despite the hint, a statement that names only indexed columns scans a small table,
            # and so waits for every lock in it.
            indexed = [table.primary_key.columns, *(index.columns for index in table.indexes)]
            other = next(c for c in table.columns if not any(c.name in each for each in indexed))
            statement = statement.where(other.is_not_distinct_from(other))
        return statement.with_hint(selectable=table, text=hint)

    def insert_rows(
        self, table: Table, columns: Sequence[str], update: Sequence[str], ignore: bool
    ) -> sa.Insert:
        insert = mysql.insert(table).from_select(columns, sa.text("VALUES {rows}").columns())
        if update:
            return insert.on_duplicate_key_update({name: insert.inserted[name] for name in update})
        return insert.prefix_with("IGNORE") if ignore else insert

    def delete_rows(self, table: Table) -> sa.Delete:
        is_wanted = sa.tuple_(*table.primary_key).in_(sa.bindparam("rows", expanding=True))
        return self.through(sa.delete(table), table, "").where(is_wanted)

    def read_without_waiting(self, statement: str) -> str:
        if not self._is_mariadb:  # MySQL has NOWAIT only in the newer spelling.
            statement = statement.replace("LOCK IN SHARE MODE", "FOR SHARE")
        return statement + " NOWAIT" * statement.endswith(_LOCKING_READ_ENDS)

    def classify(self, error: BaseException) -> Fault:
        if not (isinstance(error, aiomysql.DatabaseError) and error.args):
            return Fault.GONE
        if (code := error.args[0]) in _FAULTS:
            return _FAULTS[code]
        if isinstance(error, aiomysql.DataError | aiomysql.IntegrityError):
            return Fault.BAD_VALUE
        # Codes from 2000 to 2999 are the driver's own.
        from_server = isinstance(code, int) and not 2000 <= code < 3000
        return Fault.REFUSED if from_server else Fault.GONE

    @contextmanager
    def migration_lock(self, connection: Connection, name: str) -> Iterator[None]:
        # The name holds for the whole server, and may be 64 characters at most.
        digest = blake2b(f"{self._url.database}.{name}".encode(), digest_size=16).hexdigest()
        lock = f"nsq-scheduler:{digest}"
        while not connection.scalar(select(func.get_lock(lock, 1))):
            pass
        connection.exec_driver_sql(f"SET lock_wait_timeout = {MIGRATION_LOCK_WAIT_SECONDS}")
        yield
        connection.commit()
        connection.exec_driver_sql(_SESSION)
        connection.execute(select(func.release_lock(lock)))

    def abort(self, driver_connection: Any) -> None:
        if driver_connection._writer:
            driver_connection._writer.transport.abort()


def _note_use(_connection: object, record: Any) -> None:
    record.info["used_at"] = time.monotonic()


def _refuse_if_timed_out(_connection: object, record: Any, _proxy: object) -> None:
    """Has the pool replace a connection that the server may have dropped, without a ping."""
    if time.monotonic() - record.info.pop("used_at", time.monotonic()) > IDLE_TIMEOUT_SECONDS - 2:
        raise DisconnectionError
