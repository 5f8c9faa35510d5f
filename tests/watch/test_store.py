"""The statements themselves. On a small table the walk would hide a fault in any other."""

import ssl

import pytest
from sqlalchemy import make_url

from nsq_scheduler.consumers.watch.dates import Dates
from nsq_scheduler.schedules import parse_time
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from nsq_scheduler.store.watch.column import Unreadable, WatchedColumn
from nsq_scheduler.store.watch.database import UserDatabase
from nsq_scheduler.store.watch.marks import Marks
from tests.support.servers import MariaDB

from .conftest import FUTURE, PAST

NOON = parse_time("2027-07-01T12:00Z")


def keys(rows):
    return [key for key, _ in rows]


def test_the_present_and_the_recent_past_are_found_by_date(shop):
    shop.create((1, PAST), (2, "2027-07-01 14:00:01"), (3, "2027-07-01 13:00:00"), (4, FUTURE))
    column = WatchedColumn(UserDatabase.at(shop.url), None, "orders", "id", "due")
    dates = Dates(column.kind(), "Europe/Berlin")
    assert keys(column.within(dates.spans(NOON, NOON + 2000), 10)) == [2]
    assert [3] in [keys(column.latest_before(end, 1)) for end in dates.ends_of_past(NOON)]
    version = column.version()
    shop.set(1, None)
    assert column.version() != version
    column.close()


@pytest.mark.own_mariadb
def test_a_server_in_another_zone_and_without_tls(tmp_path):
    with MariaDB(tmp_path, "--default-time-zone=+09:00", "--skip-ssl") as server:
        server.query("CREATE DATABASE shop")
        server.query("CREATE TABLE shop.orders (id INT PRIMARY KEY, due TIMESTAMP NULL)")
        server.query("INSERT INTO shop.orders VALUES (1, '2027-07-01 21:00:00')")
        column = WatchedColumn(UserDatabase.at(server.url("shop")), None, "orders", "id", "due")
        dates = Dates(column.kind(), "Asia/Tokyo")
        assert [dates.instant(due) for _, due in column.within(dates.spans(NOON, NOON), 9)] == [
            NOON
        ]
        column.close()

        database = UserDatabase(make_url(server.url("shop")), ssl.create_default_context())
        with pytest.raises(Unreadable, match="TLS is required"):
            WatchedColumn(database, None, "orders", "id", "due").kind()


async def test_a_node_that_stalled_cannot_act_on_what_it_read(sql_url):
    database = Store(Settings(sql_url=sql_url))
    await database.open()

    async def run(statement, *arguments):
        return await database.transact(lambda session: statement(session.marks, 7, *arguments))

    await run(Marks.register)
    stale, marks = await run(Marks.read, [b"row"])
    # Another node fires the row and then sees it cleared, which leaves the marks as they were.
    assert await run(Marks.write, stale, {b"row": b"date"}, [])
    assert await run(Marks.write, stale + 1, {}, [b"row"])
    assert not await run(Marks.write, stale, {b"row": b"date"}, [])
    assert await run(Marks.read, [b"row"]) == (stale + 2, marks)
    await database.close()
