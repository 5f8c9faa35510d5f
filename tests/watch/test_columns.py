"""The types, names and values that real tables have, and the mistakes that people make."""

from tests.support.waiting import until

from .conftest import PAST, logged


def values(shop, count):
    return {(e["object_type"], e["property"], e["id"]): e["value"] for e in shop.events(count)}


def test_mysql_types(mysql_shop):
    shop = mysql_shop
    shop.run(
        "CREATE TABLE times (id VARCHAR(20) PRIMARY KEY, wall DATETIME, stamp TIMESTAMP NULL,"
        " day DATE, epoch BIGINT, words VARCHAR(40))"
    )
    shop.run_lax(
        "INSERT INTO times VALUES"
        " ('é☃', '2020-07-01 12:00', FROM_UNIXTIME(1600000000), '2020-07-01', 1600000000123,"
        "  '2020-07-01T12:00+05:30'),"
        " ('zero', '0000-00-00', '0000-00-00', '0000-00-00', 0, ''),"
        " ('junk', '2020-00-00', NULL, '9999-12-31', 20200701, 'soon')"
    )
    keys = {"BINARY(2)": "x'00ff'", "BIGINT UNSIGNED": 2**64 - 1, "DECIMAL(4,1)": 1.5}
    keys["DATE"] = "'2020-01-01'"
    for kind, key in keys.items():
        shop.run(f"CREATE TABLE `{kind}` (id {kind} PRIMARY KEY, due DATETIME)")
        shop.run(f"INSERT INTO `{kind}` VALUES ({key}, '{PAST}')")
    columns = ["wall", "stamp", "day", "epoch", "words"]
    times = shop.entry(table="times", columns=columns, timezone="Europe/Berlin")
    daemon = shop.daemon(entries=[times, *(shop.entry(table=kind) for kind in keys)])
    until(lambda: len(logged(daemon, "watched row skipped")) == 4)
    past = "2020-01-02T03:04:05.000Z"
    assert values(shop, 9) == {
        ("times", "wall", "é☃"): "2020-07-01T10:00:00.000Z",
        ("times", "stamp", "é☃"): "2020-09-13T12:26:40.000Z",
        ("times", "day", "é☃"): "2020-06-30T22:00:00.000Z",
        ("times", "epoch", "é☃"): "2020-09-13T12:26:40.123Z",
        ("times", "words", "é☃"): "2020-07-01T06:30:00.000Z",
        ("BINARY(2)", "due", "00ff"): past,
        ("BIGINT UNSIGNED", "due", 2**64 - 1): past,
        ("DECIMAL(4,1)", "due", "1.5"): past,
        ("DATE", "due", "2020-01-01"): past,
    }
    assert {line["id"] for line in logged(daemon, "watched row skipped")} == {"junk"}


def test_postgres_types(postgres_shop):
    shop, uuid = postgres_shop, "8f14e45f-ceea-467f-a0e6-7c1f4b8f2a11"
    shop.run("CREATE SCHEMA billing; CREATE TYPE mood AS ENUM ('due', 'paid')")
    shop.run("CREATE DOMAIN moment AS timestamptz")
    shop.run(
        'CREATE TABLE billing.times (id uuid PRIMARY KEY, "Wall" timestamp, stamp moment, day date,'
        " epoch numeric, words text, state mood DEFAULT 'due')"
    )
    shop.run(
        f"INSERT INTO billing.times VALUES ('{uuid}', '2020-07-01 12:00',"
        " '2020-07-01 12:00:00.5+05', '2020-07-01', 1600000000.25, '2020-07-01T12:00+05:30'),"
        " (gen_random_uuid(), 'infinity', '-infinity', '0044-03-15 BC', 0, '')"
    )
    columns = ["Wall", "stamp", "day", "epoch", "words"]
    times = shop.entry(table="times", columns=columns, timezone="Europe/Berlin")
    daemon = shop.daemon(entries=[times | {"schema": "billing", "where": {"state": "due"}}])
    until(lambda: len(logged(daemon, "watched row skipped")) == 2)
    assert values(shop, 5) == {
        ("times", "Wall", uuid): "2020-07-01T10:00:00.000Z",
        ("times", "stamp", uuid): "2020-07-01T07:00:00.500Z",
        ("times", "day", uuid): "2020-06-30T22:00:00.000Z",
        ("times", "epoch", uuid): "2020-09-13T12:26:40.250Z",
        ("times", "words", uuid): "2020-07-01T06:30:00.000Z",
    }


def test_odd_names_stay_names_and_mistakes_are_explained(shop):
    table, key, date = 'my "or`ders; %s :x', "select", "due ? %(at)s"
    quoted = shop.quote(table)
    shop.run(f"CREATE TABLE {quoted} ({shop.quote(key)} INT, {shop.quote(date)} DATETIME)")
    shop.run(f"INSERT INTO {quoted} VALUES (1, '{PAST}'), (2, '{PAST}'), (2, NULL), (NULL, NULL)")
    odd = shop.entry(table=table, key=key, columns=[date])
    daemon = shop.daemon(entries=[odd, odd | {"key": "selekt"}, shop.entry()])
    until(lambda: len(logged(daemon, "watched table cannot be read")) == 2)
    assert {line["cause"] for line in logged(daemon, "watched table cannot be read")} == {
        "unknown column 'selekt'; did you mean 'select'?",
        "there is no table 'orders' that we may read",
    }
    shop.events(1)
    shop.create((7, PAST))
    assert values(shop, 2).keys() == {(table, date, 1), ("orders", "due", 7)}
    assert logged(daemon, "watched row skipped")[0]["cause"] == "its key is not unique"


def test_junk_in_sqlite_harms_no_other_row(sqlite_shop):
    shop = sqlite_shop
    shop.create((1, "tomorrow"), (2, b"\xff"), (3, 2459000.5), (4, PAST), (5, 1600000000))
    shop.run("INSERT INTO orders VALUES (6, CAST(x'ff' AS TEXT)), (7, 9e999)")
    daemon = shop.daemon()
    assert shop.fired() == [4, 5]
    skipped = [line["id"] for line in logged(daemon, "watched row skipped")]
    assert sorted(skipped) == ["1", "2", "3", "6", "7"]

    def still_skipped():
        [watch] = daemon.request("GET", "/api/watches")[1]["watches"]
        return {row["id"] for row in watch["skipped"]}

    shop.run(f"UPDATE orders SET due = '{PAST}' WHERE id = 1")
    until(lambda: still_skipped() == {"2", "3", "6", "7"})


def test_check_says_which_columns_can_be_watched(mysql_shop):
    mysql_shop.create()
    entries = [mysql_shop.entry(), mysql_shop.entry(name="zoneless", timezone=None)]
    check = mysql_shop.daemon("check", wait=False, entries=entries)
    assert check.wait() == 1
    first, second = check.log.splitlines()[-2:]
    assert first.split()[:4] == ["watch", "1", "ok", "orders.due"]
    assert second.endswith("the column has no time zone, so give a timezone, such as UTC")
