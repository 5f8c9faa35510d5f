"""A watched table in MySQL or MariaDB."""

import re
import ssl
from typing import Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from sqlalchemy import URL, Engine, create_engine

from .database import DEADLINE_SECONDS, Kind, UserDatabase, Wanted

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


class _Connection(pymysql.Connection):  # type: ignore[misc]
    tls_required = False

    def _request_authentication(self) -> None:
        # Before 1.2 the driver would carry on in plaintext.
        if self.tls_required and not self.server_capabilities & CLIENT.SSL:
            raise pymysql.OperationalError("TLS is required, and the server does not offer it")
        super()._request_authentication()


class MySql(UserDatabase):
    columns_query = (
        f"SELECT column_name, data_type FROM information_schema.columns WHERE {_THIS_TABLE}"
    )
    # The time has whole seconds, so a fresh one may hide another change. A view has none.
    version_query = (
        "SELECT update_time, IF(table_type = 'VIEW' OR update_time >= NOW(), NOW(6), NULL)"
        f" FROM information_schema.tables WHERE {_THIS_TABLE}"
    )

    def __init__(self, url: URL, tls: ssl.SSLContext | None) -> None:
        super().__init__(url)
        self._tls = tls

    def kind_of(self, declared: str) -> Kind | None:
        return _KINDS.get(declared)

    def operand(self, value: Wanted, declared: str) -> object:
        # MySQL compares text with a number by reading the text as one, so that 'paid' equals 0.
        if declared not in _NUMBERS:
            return str(value).lower() if isinstance(value, bool) else str(value)
        if isinstance(value, str) and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            raise ValueError(f"it holds numbers, so it cannot be {value[:40]!r}")
        return value

    def _engine(self, reading: bool, **options: Any) -> Engine:
        return create_engine(
            "mysql+pymysql://",
            creator=lambda: self._connect(reading),
            pool_pre_ping=True,
            **options,
        )

    def _connect(self, reading: bool) -> _Connection:
        url = self._url
        conversions = pymysql.converters.conversions
        connection = _Connection(
            host=url.host or "localhost",
            port=url.port or 3306,
            unix_socket=url.query.get("unix_socket"),
            user=url.username,
            password=(url.password or "").encode(),
            database=url.database,
            charset="utf8mb4",
            ssl=self._tls,
            init_command="SET SESSION time_zone = '+00:00'",  # So that a TIMESTAMP reads as UTC.
            conv={k: v for k, v in conversions.items() if not (reading and k in _AS_TEXT)},
            client_flag=CLIENT.FOUND_ROWS,  # The ORM counts on it.
            connect_timeout=DEADLINE_SECONDS,
            read_timeout=DEADLINE_SECONDS + 1 if reading else None,
            write_timeout=DEADLINE_SECONDS,
            program_name="nsq-scheduler",
            defer_connect=True,
        )
        connection.tls_required = self._tls is not None
        connection.connect()
        if reading:
            connection.query("SET SESSION TRANSACTION READ ONLY")
            if "mariadb" in connection.get_server_info().lower():
                connection.query(f"SET SESSION max_statement_time = {DEADLINE_SECONDS}")
            else:
                connection.query(f"SET SESSION max_execution_time = {DEADLINE_SECONDS * 1000}")
                connection.query("SET SESSION information_schema_stats_expiry = 0")
        return connection
