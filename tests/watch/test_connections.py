"""A watch leaves a user's database, and any connection that it shares, as it found them."""

from contextlib import closing

import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from nsq_scheduler.store.watch.connect import database_at
from tests.support.waiting import until

from .conftest import PAST
from .test_models import HEADER
from .test_store import orders

METHOD = """
    def on_scheduler_event(self, name, value):
        from sqlalchemy import text
        session = object_session(self)
        session.commit()
        session.execute(text("UPDATE orders SET zone = current_setting('TimeZone')"))
        session.commit()
"""


def test_the_application_shares_a_connection_through_pgbouncer(
    postgres_shop, postgres, pgbouncer, tmp_path
):
    shop = postgres_shop
    url = shop.url.replace(f":{postgres.port}/", f":{pgbouncer.port}/")
    shop.run("CREATE TABLE orders (id INT PRIMARY KEY, due TIMESTAMPTZ, zone TEXT)")
    (tmp_path / "pooled.py").write_text(HEADER + METHOD)

    def session_state():
        with psycopg.connect(url) as application:
            return [
                application.execute(query).fetchall()
                for query in (
                    "SELECT pg_backend_pid()",
                    "SELECT name, setting FROM pg_settings",
                    "SELECT name FROM pg_prepared_statements",
                )
            ]

    before = session_state()
    daemon = shop.daemon(entries=[shop.entry(url=url)], TASK_MODULES="pooled", SHOP_URL=url)
    until(lambda: all(w["polled_at"] for w in daemon.request("GET", "/api/watches")[1]["watches"]))
    with psycopg.connect(url) as application:
        application.execute("INSERT INTO orders VALUES (1, '2020-01-02 03:04:05+00')")
    assert shop.events(1)[0]["value"] == "2020-01-02T03:04:05.000Z"
    assert until(lambda: shop.run("SELECT zone FROM orders")[0][0]) == "UTC"
    assert session_state() == before


@pytest.mark.parametrize("use", ["reader", "for_models"])
@pytest.mark.parametrize("ending", ["commit", "rollback", "error"])
def test_a_mysql_session_is_as_it_was_after_each_transaction(mysql_shop, mariadb, use, ending):
    def variables(connection):
        with connection.cursor() as cursor:
            cursor.execute("SHOW SESSION VARIABLES")
            return dict(cursor.fetchall())

    engine = getattr(database_at(mysql_shop.url), use)()
    with engine.connect() as connection, mariadb.connect() as unused:
        assert connection.exec_driver_sql("SELECT @@time_zone").scalar() == "+00:00"
        if ending == "error":
            with pytest.raises(DBAPIError):
                connection.exec_driver_sql("SELECT 1 FROM missing")
        connection.commit() if ending == "commit" else connection.rollback()
        ours, usual = variables(connection.connection), variables(unused)
    engine.dispose()
    # These differ between any two sessions.
    own = {"timestamp", "pseudo_thread_id", "statement_id", "rand_seed1", "rand_seed2"}
    own |= {"character_set_database", "collation_database"}
    assert {name for name in usual if ours[name] != usual[name]} - own == set()


def test_no_file_is_left_beside_a_sqlite_database(sqlite_shop, tmp_path):
    sqlite_shop.run("PRAGMA journal_mode = WAL")
    sqlite_shop.create((1, PAST))
    with closing(orders(database_at(sqlite_shop.url))) as column:
        column.inspect()
        sqlite_shop.add((2, PAST))
        assert len(column.by_key([1, 2])[0]) == 2
    assert [path.name for path in tmp_path.glob("the shop.db*")] == ["the shop.db"]


def test_the_watchers_connection_cannot_write(shop):
    shop.create((1, PAST))
    engine = database_at(shop.url).reader()
    with engine.connect() as connection, pytest.raises(DBAPIError, match=r"(?i)read.?only"):
        connection.exec_driver_sql("DELETE FROM orders")
    engine.dispose()
