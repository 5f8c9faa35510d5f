"""Connections to a user's database. They block, so they are used from threads."""

import sqlite3
import ssl
import time
from pathlib import Path
from typing import Any, Self

import pymysql
from pydantic import SecretStr
from pymysql.constants import CLIENT, FIELD_TYPE
from sqlalchemy import URL, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from ...errors import Misconfigured
from ...settings import Settings
from ...tls import client_context
from ..connect import store_tls, store_url

#: Seconds that connecting, or one of the watcher's statements, may take.
DEADLINE = 10

_TLS_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key")
_AS_TEXT = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP, FIELD_TYPE.TIME)


class _Connection(pymysql.Connection):  # type: ignore[misc]
    tls_required = False

    def _request_authentication(self) -> None:
        # Before 1.2 the driver would carry on in plaintext.
        if self.tls_required and not self.server_capabilities & CLIENT.SSL:
            raise pymysql.OperationalError("TLS is required, and the server does not offer it")
        super()._request_authentication()


class UserDatabase:
    def __init__(self, url: URL, tls: ssl.SSLContext | None) -> None:
        self._url = url
        self._tls = tls
        self.is_sqlite = url.get_backend_name() == "sqlite"
        #: The same on every node, whichever host name, account or directory leads to it.
        self.name = Path(url.database or "").name

    @classmethod
    def at(cls, address: str | URL) -> Self:
        """Raises Misconfigured."""
        expected = "expected mysql://user:password@host:port/database or sqlite:///file"
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):
            raise Misconfigured(expected) from None
        known = url.get_backend_name() in ("mysql", "mariadb", "sqlite")
        if not known or url.database in (None, "", ":memory:"):
            raise Misconfigured(expected)
        if options := url.query.keys() - {"unix_socket", "charset", *_TLS_OPTIONS}:
            raise Misconfigured(f"unknown option {min(options)!r}; for TLS, give ssl_ca")
        ca, cert, key = (url.normalized_query.get(name, [""])[0] for name in _TLS_OPTIONS)
        if not (ca or cert or key):
            return cls(url, None)
        return cls(url, client_context(", ".join(_TLS_OPTIONS), ca, cert, SecretStr(key)))

    @classmethod
    def of_scheduler(cls, settings: Settings) -> Self:
        return cls(store_url(settings), store_tls(settings))

    def reader(self) -> Engine:
        """One connection that cannot write, holds no snapshot, and gives dates as text."""
        engine = self._engine(True, pool_size=1, max_overflow=0, isolation_level="AUTOCOMMIT")
        if self.is_sqlite:
            event.listen(engine, "before_cursor_execute", _limit_time)
        return engine

    def for_models(self) -> Engine:
        """Ordinary connections, for a user's own code."""
        return self._engine(False, poolclass=NullPool)

    def _engine(self, reading: bool, **options: Any) -> Engine:
        if self.is_sqlite:
            url = URL.create("sqlite", database=self._url.database)
            return create_engine(url, creator=lambda: self._open_sqlite(reading), **options)
        return create_engine(
            "mysql+pymysql://",
            creator=lambda: self._open_mysql(reading),
            pool_pre_ping=True,
            **options,
        )

    def _open_sqlite(self, reading: bool) -> sqlite3.Connection:
        # Neither mode creates the file, so a wrong path is an error.
        uri = Path(self._url.database or "").absolute().as_uri()
        connection = sqlite3.connect(
            f"{uri}?mode={'ro' if reading else 'rw'}", uri=True, check_same_thread=False
        )
        if reading:
            # Else one value that is not UTF-8 fails the whole statement.
            connection.text_factory = lambda text: text.decode(errors="replace")
        return connection

    def _open_mysql(self, reading: bool) -> _Connection:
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
            connect_timeout=DEADLINE,
            read_timeout=DEADLINE + 1 if reading else None,
            write_timeout=DEADLINE,
            program_name="nsq-scheduler",
            defer_connect=True,
        )
        connection.tls_required = self._tls is not None
        connection.connect()
        if reading:
            connection.query("SET SESSION TRANSACTION READ ONLY")
            if "mariadb" in connection.get_server_info().lower():
                connection.query(f"SET SESSION max_statement_time = {DEADLINE}")
            else:
                connection.query(f"SET SESSION max_execution_time = {DEADLINE * 1000}")
                connection.query("SET SESSION information_schema_stats_expiry = 0")
        return connection


def _limit_time(_connection: object, cursor: sqlite3.Cursor, *_: object) -> None:
    deadline = time.monotonic() + DEADLINE
    cursor.connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
