"""A shop that sends its commands through a table in its own database."""

import json
from contextlib import closing

import pytest

from nsq_scheduler.store.command_table import SQL
from tests.support.waiting import until
from tests.watch.conftest import (  # noqa: F401
    mysql_shop,
    pgbouncer,
    postgres_shop,
    shop,
    sqlite_shop,
)

on_servers = pytest.mark.parametrize("shop", ["mysql_shop", "postgres_shop"], indirect=True)
on_mysql = pytest.mark.parametrize("shop", ["mysql_shop"], indirect=True)
on_postgres = pytest.mark.parametrize("shop", ["postgres_shop"], indirect=True)
on_sqlite = pytest.mark.parametrize("shop", ["sqlite_shop"], indirect=True)


class Table:
    def __init__(self, owner):
        self.shop, self.service = owner, owner.service
        self.dialect = owner.url.partition(":")[0]
        self.create = SQL[self.dialect].create.format(table="scheduler_commands")
        self._mark = "?" if owner.is_sqlite else "%s"
        owner.run(self.create)

    def daemon(self, *arguments, url=None, **settings):
        entry = {"url": url or self.shop.url}
        return self.service.daemon(*arguments, COMMAND_TABLE=[entry], **settings)

    def begin(self):
        """A connection in a transaction, which stays open until it is committed."""
        return self.service.keep(self._transaction())

    def insert(self, connection, *commands):
        """One row for each."""
        rows = [(each if isinstance(each, str) else json.dumps(each),) for each in commands]
        insert = f"INSERT INTO scheduler_commands (command) VALUES ({self._mark})"
        connection.cursor().executemany(insert, rows)

    def send(self, *commands):
        with self._transaction() as connection:
            self.insert(connection, *commands)
            connection.commit()

    def count(self):
        return self.shop.run("SELECT COUNT(*) FROM scheduler_commands")[0][0]

    def wait_until_empty(self):
        until(lambda: not self.count(), 30)

    def _transaction(self):
        connection = self.shop._connect()
        if self.dialect == "mysql":
            connection.begin()
        return closing(connection)


@pytest.fixture
def table(shop):  # noqa: F811
    yield Table(shop)
    shop.service.__exit__()  # An open transaction would keep the database from being dropped.


def cancel(timer_id):
    return {"type": "cancel", "id": timer_id}


def ids(fires):
    return sorted(fire["id"] for fire in fires)
