"""A user's database in MySQL or MariaDB."""

import re
import ssl
from typing import Any, cast

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.dialects.mysql.base import MySQLDialect

from .database import DEADLINE_SECONDS, IDLE_TIMEOUT_SECONDS, Kind, Use, UserDatabase, Wanted

_AS_TEXT = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP, FIELD_TYPE.TIME)
_KINDS: dict[str, Kind] = {
    "date": "wall",
    "datetime": "wall",
    "timestamp": "utc",
    **dict.fromkeys(("int", "bigint", "decimal", "double"), "number"),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext"), "text"),
}
_NUMBERS = {
    "bit",
    "tinyint",
    "smallint",
    "mediumint",
    "int",
    "bigint",
    "decimal",
    "float",
    "double",
}
_THIS_TABLE = "table_schema = COALESCE(:schema, DATABASE()) AND table_name = :table"
_ZERO_DATE = re.compile(r"0|0000-00-00([ T]00:00(:00(\.0+)?)?)?")
_READER_MARIADB = {"max_statement_time": DEADLINE_SECONDS}
_READER_MYSQL = {
    "max_execution_time": DEADLINE_SECONDS * 1000,
    "information_schema_stats_expiry": 0,  # Else a table's update_time is cached for a day.
}


class MySql(UserDatabase):
    columns_query = (
        f"SELECT column_name, data_type FROM information_schema.columns WHERE {_THIS_TABLE}"
    )
    # update_time has whole seconds, so it misses a second write within one, and a view has none.
    # In those two cases the current time makes every answer differ.
    change_hint_query = (
        "SELECT update_time, IF(table_type = 'VIEW' OR update_time >= NOW(), NOW(6), NULL)"
        f" FROM information_schema.tables WHERE {_THIS_TABLE}"
    )

    def __init__(self, url: URL, tls: ssl.SSLContext | None) -> None:
        super().__init__(url)
        self._tls = tls

    def kind_of(self, declared: str) -> Kind | None:
        return _KINDS.get(declared)

    def operand(self, value: Wanted, declared: str) -> object:
        # MySQL's default mode refuses a zero date as text, and takes it as the number 0.
        if _KINDS.get(declared) in ("wall", "utc") and _ZERO_DATE.fullmatch(str(value)):
            return 0
        # MySQL compares text with a number by converting the text, so that 'paid' equals 0.
        if declared not in _NUMBERS:
            return str(value).lower() if isinstance(value, bool) else str(value)
        if isinstance(value, str) and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            raise ValueError(f"it holds numbers, so it cannot be {value[:40]!r}")
        return value

    def _engine(self, use: Use, **options: Any) -> Engine:
        engine = create_engine("mysql+pymysql://", creator=lambda: self._connect(use), **options)
        if use != "poller":
            event.listen(engine, "begin", lambda connection: _begin(connection, use))
            event.listen(engine, "commit", _restore_variables)
            event.listen(engine, "rollback", _restore_variables)
        return engine

    def _connect(self, use: Use) -> pymysql.Connection:
        url = self._url
        conversions = pymysql.converters.conversions
        return pymysql.connect(
            host=url.host or "localhost",
            port=url.port or 3306,
            unix_socket=url.query.get("unix_socket"),
            user=url.username,
            password=(url.password or "").encode(),
            database=url.database,
            charset="utf8mb4",
            ssl=self._tls,
            autocommit=None,  # Leaves the session's own value alone.
            conv={k: v for k, v in conversions.items() if use == "models" or k not in _AS_TEXT},
            client_flag=CLIENT.FOUND_ROWS,  # The ORM counts on it.
            connect_timeout=DEADLINE_SECONDS,
            read_timeout=None if use == "models" else DEADLINE_SECONDS + 1,
            write_timeout=DEADLINE_SECONDS,
            program_name="nsq-scheduler",
        )


def _begin(connection: Connection, use: Use) -> None:
    """MySQL has no SET LOCAL, so a transaction sets its variables and restores them at its end."""
    variables: dict[str, object] = {"time_zone": "+00:00"}  # So that a TIMESTAMP reads as UTC.
    if use != "models":
        is_mariadb = cast(MySQLDialect, connection.dialect).is_mariadb
        variables["wait_timeout"] = IDLE_TIMEOUT_SECONDS[use]
        variables |= _READER_MARIADB if is_mariadb else _READER_MYSQL
    if use == "writer":  # Else it would lock the gaps between rows too, and so stop inserts.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
    connection.exec_driver_sql("START TRANSACTION" + " READ ONLY" * (use == "reader"))
    if "original" not in connection.info:
        query = "SELECT " + ", ".join(f"@@{name} AS {name}" for name in variables)
        connection.info["original"] = dict(connection.exec_driver_sql(query).mappings().one())
    _set_variables(connection, variables)


def _restore_variables(connection: Connection) -> None:
    if not connection.invalidated:
        _set_variables(connection, connection.info["original"])


def _set_variables(connection: Connection, variables: dict[str, object]) -> None:
    assignments = ", ".join(f"{name} = %({name})s" for name in variables)
    connection.exec_driver_sql(f"SET SESSION {assignments}", variables)
