"""The statements themselves. On a small table the scan would hide a fault in any other."""

from contextlib import closing

import pytest

from nsq_scheduler.consumers.watch.dates import Dates
from nsq_scheduler.schedules import parse_time
from nsq_scheduler.settings import Settings, WatchRules
from nsq_scheduler.store.store import Store
from nsq_scheduler.store.watch.column import Source, WatchedColumn
from nsq_scheduler.store.watch.connect import database_at
from nsq_scheduler.store.watch.database import Unreadable
from nsq_scheduler.store.watch.marks import Marks, MarkSet
from tests.support.certs import Authority
from tests.support.proxy import Proxy
from tests.support.servers import MariaDB

from .conftest import FUTURE, PAST

NOON = parse_time("2027-07-01T12:00Z")


def orders(database, **fields):
    return WatchedColumn(
        Source(database=database, table="orders", key="id", column="due", **fields)
    )


def keys(rows):
    return [key for key, _ in rows]


def test_the_present_and_the_recent_past_are_found_by_date(shop):
    shop.create((1, PAST), (2, "2027-07-01 14:00:01"), (3, "2027-07-01 13:00:00"), (4, FUTURE))
    column = orders(database_at(shop.url))
    dates = Dates(column.inspect(), WatchRules(timezone="Europe/Berlin"))
    assert keys(column.within(dates.spans(NOON, NOON + 2000), 10)) == [2]
    assert [3] in [keys(column.latest_before(end, 1)) for end in dates.ends_of_past(NOON)]
    version = column.change_hint()
    shop.set(1, None)
    assert column.change_hint() != version
    column.close()


def test_a_day_is_found_at_its_midnight(shop):
    shop.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, due DATE)")
    shop.add((1, "2027-07-01"), (2, "2027-07-02"), (3, "2027-07-03"))
    column = orders(database_at(shop.url))
    dates = Dates(column.inspect(), WatchRules(timezone="UTC", offset="-12h"))
    assert keys(column.within(dates.spans(NOON - 1000, NOON + 1000), 10)) == [2]
    column.close()


@pytest.mark.parametrize("declared", ["DATETIME", "VARCHAR(30)", "BIGINT"])
def test_the_scan_leaves_out_only_what_cannot_be_due(shop, declared):
    shop.run(f"CREATE TABLE orders (id INTEGER PRIMARY KEY, due {declared})")
    days = ("2020-01-01", "2026-01-01", "2027-07-02", "2027-07-04", "2027-08-01", "2200-01-01")
    for key, day in enumerate(days):
        ms = parse_time(day, "UTC")
        forms = {"DATETIME": [day] * 2, "BIGINT": [ms, ms // 1000]}
        first, second = forms.get(declared, [f"{day}T00:00Z", f"{day} 05:00+05:00"])
        shop.add((key, first), (10 + key, second))
    if declared == "VARCHAR(30)":
        shop.add((20, "20270101T000000Z"), (21, "1798761600"))
    column = orders(database_at(shop.url))
    dates = Dates(column.inspect(), WatchRules(timezone="UTC", since="2026-01-01", offset="-3d"))
    found, reached = column.scan(None, 7, dates.not_due_by(NOON))
    assert (sorted(keys(found)), reached) == ([1, 2, 3], 10)
    found, reached = column.scan(reached, 9, dates.not_due_by(NOON))
    odd = [20, 21] if declared == "VARCHAR(30)" else []
    assert (sorted(keys(found)), reached) == ([11, 12, 13, *odd], None)
    column.close()


def test_values_in_a_condition_are_compared_as_they_are(shop):
    shop.run("CREATE TABLE orders (id INT, due DATETIME, status VARCHAR(40), paid BOOLEAN)")
    hostile = "x' OR '1'='1 %s :a \\"
    rows = [(1, "open", True), (2, "0", False), (3, None, False), (4, hostile, None)]
    shop.run(f"INSERT INTO orders VALUES (?, '{PAST}', ?, ?)", *rows)

    def meeting(**where):
        column = orders(database_at(shop.url), where=WatchRules(where=where).where)
        try:
            column.inspect()
            return sorted(keys(column.by_key([1, 2, 3, 4])[0]))
        finally:
            column.close()

    assert meeting(status=hostile) == [4]
    assert meeting(status=0) == [2]
    assert meeting(status=["open", None]) == [1, 3]
    assert meeting(status=None) == [3]
    assert meeting(status=["open", "0"], paid=False) == [2]
    with pytest.raises(Unreadable, match="did you mean 'status'"):
        meeting(state="open")
    if not shop.is_sqlite:
        with pytest.raises(Unreadable, match="maybe"):
            meeting(paid="maybe")


@pytest.mark.parametrize("declared", ["DATE", "DATETIME(3)", "TIMESTAMP NULL"])
def test_a_zero_date_in_a_condition(mysql_shop, declared):
    shop = mysql_shop
    shop.run(f"CREATE TABLE orders (id INT, due DATETIME, paid_at {declared})")
    shop.run_lax(f"INSERT INTO orders VALUES (1, '{PAST}', 0), (2, '{PAST}', '{PAST}')")
    for zero in ("0000-00-00", "0000-00-00 00:00:00", 0):
        with closing(orders(database_at(shop.url), where={"paid_at": [zero]})) as column:
            column.inspect()
            assert keys(column.by_key([1, 2])[0]) == [1]


def test_a_postgres_that_goes_silent_is_given_up(postgres_shop, postgres, monkeypatch):
    postgres_shop.create((1, PAST))
    with Proxy(postgres.port) as proxy:
        url = postgres_shop.url.replace(f":{postgres.port}/", f":{proxy.port}/")
        column = orders(database_at(f"{url}?connect_timeout=2"))
        column.inspect()
        monkeypatch.setattr("nsq_scheduler.store.watch.postgres.DEADLINE_SECONDS", -0.9)
        proxy.stall()
        with pytest.raises(Unreadable):
            column.inspect()
        monkeypatch.undo()
        proxy.heal()
        assert column.inspect() == "wall"
        column.close()


@pytest.mark.own_mariadb
def test_a_server_in_another_zone_and_without_tls(tmp_path):
    with MariaDB(tmp_path, "--default-time-zone=+09:00", "--skip-ssl") as server:
        server.query("CREATE DATABASE shop")
        server.query("CREATE TABLE shop.orders (id INT PRIMARY KEY, due TIMESTAMP NULL)")
        server.query("INSERT INTO shop.orders VALUES (1, '2027-07-01 21:00:00')")
        column = orders(database_at(server.url("shop")))
        dates = Dates(column.inspect(), WatchRules(timezone="Asia/Tokyo"))
        assert [dates.due(due) for _, due in column.within(dates.spans(NOON, NOON), 9)] == [NOON]
        column.close()

        authority = Authority(tmp_path)
        with pytest.raises(Unreadable, match="SSL is required"):
            orders(database_at(f"{server.url('shop')}?ssl_ca={authority.cert}")).inspect()


@pytest.mark.own_mariadb
def test_a_certificate_that_names_no_host(tmp_path):
    authority, other = Authority(tmp_path), Authority(tmp_path, "other")
    identity = authority.server(names=("self-made",), addresses=())
    with MariaDB(tmp_path, f"--ssl-cert={identity.cert}", f"--ssl-key={identity.key}") as server:
        server.query("CREATE DATABASE shop")
        server.query("CREATE TABLE shop.orders (id INT PRIMARY KEY, due DATETIME)")

        def inspect(options):
            with closing(orders(database_at(f"{server.url('shop')}?{options}"))) as column:
                return column.inspect()

        assert inspect(f"ssl_ca={authority.cert}&ssl_verify_name=false") == "wall"
        with pytest.raises(Unreadable, match="not valid for"):
            inspect(f"ssl_ca={authority.cert}")
        with pytest.raises(Unreadable, match="certificate verify failed"):
            inspect(f"ssl_ca={other.cert}&ssl_verify_name=false")


async def test_a_node_that_stalled_cannot_act_on_what_it_read(sql_url):
    database = Store(Settings(sql_url=sql_url))
    await database.open()

    async def run(statement, *arguments):
        return await database.transact(lambda session: statement(session.marks, 7, *arguments))

    assert await database.transact(lambda s: s.marks.lease(MarkSet(7, None, 0), b"one", 0))
    assert not await database.transact(lambda s: s.marks.lease(MarkSet(7, None, 0), b"other", 0))
    stale, marks = await run(Marks.read, [b"row"])
    # Another node fires the row and then sees it cleared, which leaves the marks as they were.
    assert await run(Marks.write, stale, {b"row": b"date"}, [])
    assert await run(Marks.write, stale + 1, {}, [b"row"])
    assert not await run(Marks.write, stale, {b"row": b"date"}, [])
    assert await run(Marks.read, [b"row"]) == (stale + 2, marks)
    await database.close()
