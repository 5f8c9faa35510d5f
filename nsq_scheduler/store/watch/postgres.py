"""A user's database in PostgreSQL. This module needs the extra `postgres`."""

import threading
from typing import Any

import psycopg
from psycopg.types.string import TextLoader
from sqlalchemy import TIMESTAMP, URL, Engine, cast, create_engine, event

from ..dialects.postgres import conninfo, hang_up
from .database import DEADLINE_SECONDS, IDLE_TIMEOUT_SECONDS, Kind, Use, UserDatabase, Wanted

_KINDS: dict[str, Kind] = {
    "date": "wall",
    "timestamp": "wall",
    "timestamptz": "utc",
    **dict.fromkeys(("int4", "int8", "numeric", "float8"), "number"),
    **dict.fromkeys(("text", "varchar", "bpchar"), "text"),
}
_SETTINGS = (
    "SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = ISO;"
    " SET LOCAL application_name = 'nsq-scheduler'"
)


class _Reader(psycopg.Connection[Any]):
    """The driver has no read timeout, so this hangs up on a server that has gone silent."""

    def wait(self, *arguments: Any, **options: Any) -> Any:
        deadline = threading.Timer(DEADLINE_SECONDS + 1, hang_up, [self])
        deadline.daemon = True
        deadline.start()
        try:
            return super().wait(*arguments, **options)
        finally:
            deadline.cancel()


class Postgres(UserDatabase):
    # Not information_schema, which leaves out materialized views and ignores the search path.
    columns_query = """
        SELECT attname, base.typname FROM pg_attribute
        JOIN pg_type own ON own.oid = atttypid
        JOIN pg_type base ON base.oid = COALESCE(NULLIF(own.typbasetype, 0), own.oid)
        WHERE attrelid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:table)))
        AND attnum > 0
    """
    # Any write on the server changes it. A table's own statistics lag, and a replica has none.
    change_hint_query = "SELECT CAST(pg_current_snapshot() AS text)"
    names_ignore_case = False

    def __init__(self, url: URL, verify_name: bool) -> None:
        super().__init__(url)
        self._address = conninfo(url, verify_name, connect_timeout=DEADLINE_SECONDS)

    def kind_of(self, declared: str) -> Kind | None:
        return _KINDS.get(declared)

    def operand(self, value: Wanted, declared: str) -> object:
        # Text is sent without a type, so the server converts it to the column's, even an enum.
        return str(value).lower() if isinstance(value, bool) else str(value)

    def date_bound(self, value: object, declared: str) -> object:
        # Read as a date, the bound would lose its time of day.
        return cast(value, TIMESTAMP) if declared == "date" else value

    def _engine(self, use: Use, **options: Any) -> Engine:
        engine = create_engine(
            "postgresql+psycopg://", creator=lambda: self._connect(use), **options
        )
        settings = _SETTINGS
        if use in IDLE_TIMEOUT_SECONDS:
            settings += (
                f"; SET LOCAL statement_timeout = '{DEADLINE_SECONDS}s';"
                f" SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TIMEOUT_SECONDS[use]}s'"
            )
        if use != "poller":
            event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(settings))
        return engine

    def _connect(self, use: Use) -> psycopg.Connection[Any]:
        # A prepared statement would stay on a pooler's connection.
        kind = psycopg.Connection if use == "models" else _Reader
        connection = kind.connect(self._address, prepare_threshold=None)
        if use == "writer":
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        if use == "reader":
            connection.read_only = True  # Each transaction starts with BEGIN READ ONLY.
            for name in ("date", "timestamp", "timestamptz"):
                connection.adapters.register_loader(name, TextLoader)
        return connection
