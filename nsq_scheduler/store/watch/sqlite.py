"""A user's database in SQLite."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from .database import DEADLINE_SECONDS, Kind, Use, UserDatabase


class Sqlite(UserDatabase):
    columns_query = "SELECT name, type FROM pragma_table_xinfo(:table)"
    change_hint_query = "PRAGMA data_version"

    def kind_of(self, declared: str) -> Kind:
        return "any"

    def _engine(self, use: Use, **options: Any) -> Engine:
        url = URL.create("sqlite", database=self._url.database)
        engine = create_engine(url, creator=lambda: self._connect(use), **options)
        if use != "models":
            event.listen(engine, "before_cursor_execute", _limit_time)
        return engine

    def _connect(self, use: Use) -> sqlite3.Connection:
        # This mode creates no file, so a wrong path is an error. It opens a protected file too.
        uri = Path(self._url.database or "").absolute().as_uri()
        connection = sqlite3.connect(f"{uri}?mode=rw", uri=True, check_same_thread=False)
        if use == "reader":
            # Not mode=ro, with which the last connection to close leaves -wal and -shm files.
            connection.execute("PRAGMA query_only = ON")
            # Else one value that is not UTF-8 fails the whole statement.
            connection.text_factory = lambda text: text.decode(errors="replace")
        return connection


def _limit_time(_connection: object, cursor: sqlite3.Cursor, *_: object) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    cursor.connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
