"""Gives a new store its tables by copying them, which costs a tenth of running the migrations."""

import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from .servers import Database

#: What the migrations made of the first store: SQLite's file, and each server's statements.
_copies = {}


def make_tables(url):
    """It leaves alone a store that has any table, and PostgreSQL, which runs no migration."""
    if url.startswith("sqlite:///"):
        _make_in_sqlite(url, Path(url.removeprefix("sqlite:///")))
    elif url.startswith("mysql://"):
        server = Database(url)
        with server.connect(urlsplit(url).path[1:]) as connection, connection.cursor() as cursor:
            _make_in_mysql(url, server.port, cursor)


def _make_in_sqlite(url, file):
    if file.exists():
        return
    if "sqlite" in _copies:
        file.write_bytes(_copies["sqlite"])
    else:
        _migrate(url)
        _copies["sqlite"] = file.read_bytes()


def _make_in_mysql(url, port, cursor):
    if cursor.execute("SHOW TABLES"):
        return
    if port in _copies:
        for statement, row in _copies[port]:
            cursor.execute(statement, row)
    else:
        _migrate(url)
        _copies[port] = list(_dump(cursor))


def _dump(cursor):
    cursor.execute("SHOW TABLES")
    for (table,) in cursor.fetchall():
        cursor.execute(f"SHOW CREATE TABLE {table}")
        yield cursor.fetchone()[1], None
        cursor.execute(f"SELECT * FROM {table}")
        for row in cursor.fetchall():
            yield f"INSERT INTO {table} VALUES %s", [row]


def _migrate(url):
    command = [sys.executable, "-m", "nsq_scheduler", "migrate"]
    subprocess.run(command, env={"PATH": os.environ["PATH"], "SQL_URL": url}, check=True)
