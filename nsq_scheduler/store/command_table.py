"""A table in a user's database, into which services insert commands. Every method blocks."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from .causes import cause_of
from .watch.database import Unreadable, UserDatabase

#: The most that one batch holds. A row that is larger by itself is cut short, to be rejected.
BATCH_BYTES = 4 * 1024 * 1024
BATCH_ROWS = 4000
#: A command up to this size comes with its row's lock. A larger one takes a second statement.
SMALL_BYTES = BATCH_BYTES // BATCH_ROWS


class TableSql(NamedTuple):
    """All that differs between databases. `{table}` stands for the table's name."""

    create: str
    #: Has a row if the table was made as by `create`, as far as order and timing depend on that.
    is_as_created: str
    now: str
    #: The time `{}` in epoch microseconds, or NULL if it is no time.
    epoch_us: str
    #: How much later than they show the database's times can be.
    precision_ns: int
    #: The command, and its length in bytes.
    command: str
    size: str
    #: Keeps other nodes from the rows, without making them or the senders wait.
    lock: str = "FOR UPDATE SKIP LOCKED"
    delete: str = "DELETE FROM {table} WHERE id IN ({ids})"


SQL = {
    "postgresql": TableSql(
        # Not now(), which is when the transaction began.
        create="""\
CREATE TABLE {table} (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    command text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);""",
        is_as_created="""
            SELECT 1 FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
            WHERE attrelid = to_regclass('{table}') AND attname = 'created_at'
            AND atttypid = to_regtype('timestamptz') AND atttypmod IN (-1, 6)
            AND pg_get_expr(adbin, adrelid) IN ('clock_timestamp()', 'statement_timestamp()')
        """,
        now="clock_timestamp()",
        epoch_us="CASE WHEN isfinite({0}) THEN round(date_part('epoch', {0}) * 1000000) END",
        precision_ns=0,
        command="CAST(command AS text)",
        size="octet_length(CAST(command AS text))",
    ),
    "mysql": TableSql(
        # Not a TIMESTAMP, which ends in 2038, nor CURRENT_TIMESTAMP, which is in the sender's zone.
        create="""\
CREATE TABLE {table} (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    command LONGTEXT NOT NULL,
    created_at DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6))
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;""",
        is_as_created="""
            SELECT 1 FROM information_schema.columns
            WHERE table_schema = COALESCE(NULLIF('{schema}', ''), DATABASE())
            AND table_name = '{name}' AND column_name = 'created_at' AND column_type = 'datetime(6)'
            AND INSTR(LOWER(column_default), 'utc_timestamp(6)')
        """,
        now="UTC_TIMESTAMP(6)",
        epoch_us="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {})",
        precision_ns=0,
        command="CAST(CONVERT(command USING utf8mb4) AS BINARY)",
        size="LENGTH(CONVERT(command USING utf8mb4))",
        # For `id IN` it scans a small table, and so waits for rows that others have locked.
        delete="""
            DELETE {table} FROM JSON_TABLE('[{ids}]', '$[*]' COLUMNS (id BIGINT PATH '$')) AS done
            STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {table}.id = done.id
        """,
    ),
    "sqlite": TableSql(
        # Without AUTOINCREMENT a new row could get the id of one that a node is about to delete.
        create="""\
CREATE TABLE {table} (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    command TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now'))
);""",
        is_as_created="""
            SELECT 1 FROM sqlite_master, pragma_table_info('{name}') AS field
            WHERE tbl_name = '{name}' COLLATE NOCASE
            AND instr(upper(sql), 'AUTOINCREMENT') AND field.name = 'created_at'
            AND lower(dflt_value) GLOB '*strftime(*%f*now*' AND NOT instr(dflt_value, 'localtime')
        """,
        now="'now'",
        epoch_us="round((julianday({}) - 2440587.5) * 86400000) * 1000",
        precision_ns=999_999,
        command="CAST(command AS BLOB)",
        size="length(CAST(command AS BLOB))",
        # Its only lock would stop every sender. So two nodes may read one row, which is harmless.
        lock="",
    ),
}


class Refused(Unreadable):
    """The database is running, and answered with an error."""


class Reading(NamedTuple):
    """One look at the table. Rows that a node is applying are still in it."""

    #: On the monotonic clock, just before the query and just after.
    asked_ns: int
    answered_ns: int
    #: By the database's clock.
    shown_ns: int
    #: The lowest id and the highest. None if the table is empty.
    ids: tuple[int, int] | None


class Row(NamedTuple):
    id: int
    #: None if `created_at` holds no time that a command can have.
    created_ns: int | None
    command: bytes


class CommandTable:
    """`name` must be a `TableName`, since it goes into statements as it is."""

    def __init__(self, database: UserDatabase, name: str) -> None:
        self._engine, self._poller = database.writer(), database.poller()
        self._name, self._dialect = name, self._engine.dialect.name
        sql = self._sql = SQL[self._dialect]
        self.precision_ns = sql.precision_ns
        self._read = f"SELECT {sql.epoch_us.format(sql.now)}, MIN(id), MAX(id) FROM {name}"

    def close(self) -> None:
        self._engine.dispose()
        self._poller.dispose()

    def inspect(self) -> None:
        """Check that the table is of the right shape, and that we may lock and delete its rows."""
        schema, _, name = self._name.rpartition(".")
        with _reported(), self._engine.connect() as connection:
            _run(connection, self._lock_rows(0))
            _run(connection, self._delete([-1]))
            query = self._sql.is_as_created.format(table=self._name, schema=schema, name=name)
            if not _run(connection, query):
                raise Refused(
                    "id and created_at should be as `nsq-scheduler command-table-sql "
                    f"{self._dialect}` prints them"
                )

    def read(self) -> Reading:
        with _reported(), self._poller.connect() as connection:
            asked_ns = time.monotonic_ns()
            ((now_us, lowest, highest),) = _run(connection, self._read)
            ids = None if lowest is None else (lowest, highest)
            return Reading(asked_ns, time.monotonic_ns(), int(now_us) * 1000, ids)

    def take(self) -> "Batch":
        """The first rows that no other node holds. No cursor is kept: ids commit in any order."""
        with _reported():
            connection = self._engine.connect()
            try:
                found = _run(connection, self._lock_rows(BATCH_ROWS))
                rows = self._with_commands(connection, found)
            except BaseException:
                connection.close()
                raise
        is_full = len(found) == BATCH_ROWS or len(rows) < len(found)
        return Batch(connection, rows, is_full, self._delete([row.id for row in rows]))

    def _with_commands(self, connection: Connection, found: Sequence[Any]) -> list[Row]:
        """As many of the rows as fit in a batch."""
        fitting: list[tuple[int, Any, Any]] = []
        large, room = [], BATCH_BYTES
        for row_id, created_us, size, command in found:
            room -= size or 0
            if room < 0 and fitting:
                break
            fitting.append((row_id, created_us, command))
            if command is None:
                large.append(row_id)
        commands = {}
        if large:
            command = f"substr({self._sql.command}, 1, {BATCH_BYTES + 1})"
            query = f"SELECT id, {command} FROM {self._name} WHERE id IN ({_listed(large)})"
            commands = {row_id: text or b"" for row_id, text in _run(connection, query)}
        return [
            Row(row_id, _epoch_ns(created_us), text.encode() if type(text) is str else text)
            for row_id, created_us, command in fitting
            # In SQLite, another node may have deleted it between the two statements.
            if (text := commands.get(row_id, command)) is not None
        ]

    def _lock_rows(self, limit: int) -> str:
        sql = self._sql
        return (
            f"SELECT id, {sql.epoch_us.format('created_at')}, {sql.size},"
            f" CASE WHEN {sql.size} <= {SMALL_BYTES} THEN {sql.command} END"
            f" FROM {self._name} ORDER BY id LIMIT {limit} {sql.lock}"
        )

    def _delete(self, ids: list[int]) -> str:
        return self._sql.delete.format(table=self._name, ids=_listed(ids))


class Batch:
    """Rows that stay locked until `delete` or `release`."""

    def __init__(self, connection: Connection, rows: list[Row], is_full: bool, delete: str) -> None:
        self.rows = rows
        #: Whether more may be waiting.
        self.is_full = is_full
        self._connection, self._delete = connection, delete

    def heartbeat(self) -> None:
        """The server ends a transaction that is silent for long, taking its node for frozen."""
        with _reported():
            _run(self._connection, "SELECT 1")

    def delete(self) -> None:
        with _reported():
            _run(self._connection, self._delete)
            self._connection.commit()

    def release(self) -> None:
        with _reported():
            self._connection.close()


def _run(connection: Connection, statement: str) -> Sequence[Any]:
    result = connection.exec_driver_sql(statement)
    return result.all() if result.returns_rows else []


def _listed(ids: list[int]) -> str:
    return ",".join([f"{row_id:d}" for row_id in ids])


def _epoch_ns(epoch_us: float | None) -> int | None:
    return int(epoch_us) * 1000 if epoch_us and 0 < epoch_us < 2**53 else None


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, OSError) as error:
        is_answer = (
            isinstance(error, DBAPIError) and error.statement and not error.connection_invalidated
        )
        raise (Refused if is_answer else Unreadable)(cause_of(error)) from error
