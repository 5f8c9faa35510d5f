"""Senders that use a command table. As a program, one that never commits what it inserts."""

import subprocess
import sys
from contextlib import closing, contextmanager

import msgspec
import psycopg
import pymysql

from tests.support.servers import Database

DATABASE_ERRORS = (pymysql.Error, psycopg.Error)


def connect(url):
    """Outside autocommit."""
    if url.startswith("postgresql"):
        return psycopg.connect(url)
    connection = Database(url).connect(url.rpartition("/")[2])
    connection.autocommit(False)
    return connection


def insert(connection, bodies):
    rows = [(body.decode(),) for body in bodies]
    connection.cursor().executemany("INSERT INTO scheduler_commands (command) VALUES (%s)", rows)


class TableSender:
    """In the place of a `Publisher`."""

    def __init__(self, url):
        self._connection = connect(url)

    def mpub(self, topic, bodies):
        insert(self._connection, bodies)
        self._connection.commit()

    def close(self):
        self._connection.close()


def has_locked_rows(url):
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT id FROM scheduler_commands")
        rows = set(cursor.fetchall())
        cursor.execute("SELECT id FROM scheduler_commands FOR UPDATE SKIP LOCKED")
        return bool(rows - set(cursor.fetchall()))


@contextmanager
def uncommitted(url, commands):
    """A process has inserted the commands, and is killed at the end."""
    program = [sys.executable, "-m", __name__, url]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender:
        try:
            sender.stdin.write(msgspec.json.encode(commands) + b"\n")
            sender.stdin.flush()
            assert sender.stdout.readline() == b"inserted\n"
            yield
        finally:
            sender.kill()


if __name__ == "__main__":
    open_connection = connect(sys.argv[1])
    insert(open_connection, [sys.stdin.buffer.readline()])
    print("inserted", flush=True)
    sys.stdin.read()
