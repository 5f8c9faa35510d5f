"""A user's database beside the scheduler's."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from zoneinfo import ZoneInfo

import psycopg
import pytest

from tests.conftest import need, unique_name
from tests.support.postgres import PgBouncer
from tests.support.process import find_program
from tests.support.service import Service, now_ms
from tests.support.waiting import until

PAST = "2020-01-02 03:04:05"
FUTURE = "2999-01-01 00:00:00"


def spell(time_ms, zone="UTC"):
    moment = datetime.fromtimestamp(time_ms / 1000, UTC).astimezone(ZoneInfo(zone))
    return moment.replace(tzinfo=None).isoformat(" ", "milliseconds")


class Shop:
    """An application with a table `orders (id, due)`, which it has the scheduler watch."""

    def __init__(self, service, url, connect):
        self.service = service
        self.url = url
        self.is_sqlite = url.startswith("sqlite")
        self.is_postgres = url.startswith("postgres")
        self._connect = connect
        self._probes = count(9_000_000)

    def run(self, sql, *rows):
        """`?` stands for a value. With several rows of values, it runs for each."""
        if self.is_postgres:
            sql = sql.replace("DATETIME", "TIMESTAMP")
        with closing(self._connect()) as connection, closing(connection.cursor()) as cursor:
            if rows:
                cursor.executemany(sql if self.is_sqlite else sql.replace("?", "%s"), rows)
            else:
                cursor.execute(sql)
            found = list(cursor.fetchall()) if cursor.description else []
            connection.commit()
            return found

    def run_lax(self, sql):
        """In a mode in which MySQL stores a date with zeros in it."""
        with closing(self._connect()) as connection, connection.cursor() as cursor:
            cursor.execute("SET sql_mode = ''")
            cursor.execute(sql)

    def quote(self, name):
        mark = '"' if self.is_postgres else "`"
        return mark + name.replace(mark, mark * 2) + mark

    def create(self, *rows):
        self.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, due DATETIME(3))")
        self.run("CREATE INDEX orders_due ON orders (due)")
        if rows:
            self.add(*rows)

    def add(self, *rows):
        self.run("INSERT INTO orders (id, due) VALUES (?, ?)", *rows)

    def set(self, key, due):
        self.run("UPDATE orders SET due = ? WHERE id = ?", (due, key))

    def entry(self, **fields):
        topic = f"{self.service.topic}.out"
        usual = {"table": "orders", "key": "id", "columns": ["due"], "timezone": "UTC"}
        return {"url": self.url, "topic": topic} | usual | fields

    def daemon(self, *arguments, entries=None, **settings):
        settings = {"POLL_EVERY": 50, "WATCH": entries or [self.entry()]} | settings
        return self.service.daemon(*arguments, **settings)

    def events(self, count=0):
        return [message.json() for message in self.service.fired.wait(count, 30)]

    def fired(self, ahead=0):
        """The ids so far, once the table has been read through twice more."""
        for _ in range(2):
            probe = next(self._probes)
            self.add((probe, spell(now_ms() + ahead + 60)))
            until(lambda probe=probe: any(e["id"] == probe for e in self.events()))
        return sorted(event["id"] for event in self.events() if event["id"] < 9_000_000)


def logged(daemon, event):
    lines = [json.loads(line) for line in daemon.log.splitlines() if line.endswith("}")]
    return [line for line in lines if line["event"] == event]


@pytest.fixture
def sqlite_shop(tmp_path, nsqd, topic):
    path = tmp_path / "the shop.db"
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        yield Shop(service, f"sqlite:///{path}", lambda: sqlite3.connect(path))


@pytest.fixture
def mysql_shop(mariadb, mysql_service):
    name = unique_name()
    mariadb.query(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
    yield Shop(mysql_service, mariadb.url(name), lambda: mariadb.connect(name))
    mariadb.query(f"DROP DATABASE {name}")


@pytest.fixture
def pgbouncer(postgres, tmp_path):
    need("pgbouncer", find_program("pgbouncer"))
    with PgBouncer(tmp_path, postgres) as pooler:
        yield pooler


@pytest.fixture
def postgres_shop(postgres, tmp_path, nsqd, topic):
    name = unique_name()
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        yield Shop(service, postgres.url(name), lambda: psycopg.connect(postgres.url(name)))


@pytest.fixture(params=["sqlite_shop", "mysql_shop", "postgres_shop"])
def shop(request):
    return request.getfixturevalue(request.param)
