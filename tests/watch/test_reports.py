"""What the API says of a watched column: its next dates, and the rows that are skipped."""

from datetime import UTC, datetime, timedelta, timezone

from tests.support.waiting import until

from .conftest import FUTURE


def shown(daemon):
    [watch] = daemon.request("GET", "/api/watches")[1]["watches"]
    return daemon.request("GET", f"/api/watches/{watch['id']}")[1]


def test_every_row_that_holds_no_date_is_counted(sqlite_shop):
    shop = sqlite_shop
    shop.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, due VARCHAR(40))")
    junk = dict.fromkeys(range(1, 1500, 50), "2999-02-30 10:00:00")
    shop.add(*[(key, junk.get(key, FUTURE)) for key in range(2100)])
    daemon = shop.daemon()
    until(lambda: shown(daemon)["skipped_count"] == 30)
    assert [int(row["id"]) for row in shown(daemon)["skipped"]] == list(junk)[:20]

    shop.run(f"UPDATE orders SET due = '{FUTURE}' WHERE id < 1450")
    until(lambda: [row["id"] for row in shown(daemon)["skipped"]] == ["1451"])
    until(lambda: shown(daemon)["skipped_count"] == 1)


def test_the_next_dates_are_in_order_of_time_whatever_their_offsets(sqlite_shop):
    shop = sqlite_shop

    def written(minutes, hours_east):
        moment = datetime.now(UTC) + timedelta(minutes=minutes)
        return moment.astimezone(timezone(timedelta(hours=hours_east))).isoformat(" ", "seconds")

    shop.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, due VARCHAR(40))")
    shop.add(*[(100 + n, written(-1 - n / 10, n % 2 * 9)) for n in range(1200)])
    shop.add((1, written(5, -5)), (2, written(30, 9)), (3, written(90, 0)), (4, FUTURE))
    daemon = shop.daemon()
    until(lambda: shown(daemon)["polled_at"])
    assert [row["id"] for row in shown(daemon)["next"]] == [1, 2, 3, 4]
