"""A row's date as a timer, seen from the table and the topic."""

from nsq_scheduler.consumers.watch.poller import BATCH_ROWS
from nsq_scheduler.daemon import running
from nsq_scheduler.settings import Settings
from tests.support.proxy import Proxy
from tests.support.service import now_ms
from tests.support.waiting import until, until_async

from .conftest import FUTURE, PAST, logged, spell


def polled_at(daemon):
    return daemon.request("GET", "/api/watches")[1]["watches"][0]["polled_at"]


def test_the_life_of_a_row(shop):
    shop.create((1, PAST), (2, FUTURE), (3, None), (4, PAST), (5, PAST))
    daemon = shop.daemon()
    assert shop.fired() == [1, 4, 5]
    expected = {"object_type": "orders", "id": 1, "property": "due"}
    assert expected | {"value": "2020-01-02T03:04:05.000Z"} in shop.events()

    shop.set(1, FUTURE)
    shop.set(2, "2001-01-01 00:00:00")
    shop.set(4, "2020-01-02T03:04:05.000")  # The same date.
    shop.run("DELETE FROM orders WHERE id = 5")
    assert shop.fired() == [1, 2, 4, 5]

    # It takes a whole poll to notice that a row has gone.
    polls = set()
    until(lambda: polls.add(polled_at(daemon)) or len(polls) == 3)
    shop.set(1, PAST)
    shop.add((5, PAST))
    assert shop.fired() == [1, 1, 2, 4, 5, 5]


async def test_a_row_is_read_again_when_its_date_comes(shop):
    due = now_ms() + 600_000
    shop.create((0, PAST), *[(key, spell(due)) for key in (1, 2, 3, 4, 5)])
    shop.run("ALTER TABLE orders ADD COLUMN paid INTEGER DEFAULT 0")
    # With one poll an hour, only an exact wake-up can fire these, and only it sees the changes.
    named = {name.lower(): value for name, value in shop.service.settings.items()}
    watch = [shop.entry(where={"paid": 0})]
    async with running(Settings(**named, port=0, poll_every="1h", watch=watch)) as (engine, _):
        [consumer] = [each for each in engine.consumers if each.watches()]
        await until_async(lambda: consumer.watches()[0]["polled_at"], 30)
        shop.set(1, None)
        shop.run("DELETE FROM orders WHERE id = 2")
        shop.set(3, spell(due + 200))
        shop.run("UPDATE orders SET paid = 1 WHERE id = 5")
        clock = engine.clock
        clock.advance(due - 200 - clock.now())
        consumer._watchers[0]._alarm.set()  # It does not notice that the clock has jumped.
        await until_async(lambda: len(shop.events()) >= 3)
        fired = (await consumer.watch(consumer.watches()[0]["id"]))["fired"]
    assert [event["id"] for event in shop.events()] == [0, 4, 3]
    assert [row["id"] for row in fired if row["fired_at"] >= row["due_at"]] == [3, 4, 0]


def test_two_daemons_and_a_restart_repeat_nothing(mysql_shop, mariadb):
    shop, many = mysql_shop, 3 * BATCH_ROWS + 7
    shop.create()
    daemons = [shop.daemon(wait=False, KEEP_FINISHED="1s") for _ in range(2)]
    until(lambda: all(logged(daemon, "watching") for daemon in daemons), 30)
    shop.add(*[(key, spell(now_ms() + key) if key % 3 else PAST) for key in range(many)])
    shop.events(many)
    assert [daemon.stop() for daemon in daemons] == [0, 0]

    # The firing above took longer than KEEP_FINISHED.
    shop.set(700, "2001-01-01 00:00:00")
    assert shop.daemon("run-due", wait=False, KEEP_FINISHED="1s").wait() == 0
    shop.events(many + 1)
    shop.daemon(KEEP_FINISHED="1s")
    assert shop.fired() == sorted([*range(many), 700])

    shop.run("DELETE FROM orders")
    store = shop.service.settings["SQL_URL"].rpartition("/")[2]
    until(lambda: not mariadb.query("SELECT 1 FROM scheduler_marks LIMIT 1", database=store))


def test_a_fire_that_nsqd_refuses_is_kept_as_a_failed_run(sqlite_shop):
    shop, key = sqlite_shop, "k" * 300
    shop.run("CREATE TABLE orders (id TEXT PRIMARY KEY, due DATETIME(3))")
    shop.add((key, PAST), ("short", PAST))
    daemon = shop.daemon(NSQ_MAX_MSG_SIZE=256)
    assert [event["id"] for event in shop.events(1)] == ["short"]

    def failed():
        runs = daemon.request("GET", "/api/runs?state=failed")[1]["runs"]
        return [run for run in runs if ".out:" in run["timer_id"]]

    [run] = until(failed)
    daemon.stop()
    status, _ = shop.daemon().request("POST", f"/api/runs/{run['id']}/retry", {})
    assert (status, [event["id"] for event in shop.events(2)]) == (200, ["short", key])


def test_a_database_that_is_away_or_stalls_holds_up_nothing_else(mysql_shop, mariadb):
    shop, service = mysql_shop, mysql_shop.service
    shop.create((1, PAST))
    with Proxy(mariadb.port) as proxy:
        proxy.refuse()
        url = shop.url.replace(f":{mariadb.port}/", f":{proxy.port}/")
        daemon = shop.daemon(entries=[shop.entry(url=url)])
        until(lambda: logged(daemon, "watched table cannot be read"))
        assert service.statuses(service.start("first", {"after": 200})) == ["applied"]
        shop.events(1)
        assert len(logged(daemon, "watched table cannot be read")) == 1
        assert mariadb.password not in daemon.log

        proxy.heal()
        assert shop.events(2)[1]["id"] == 1
        proxy.stall()
        service.send(service.start("second", {"after": 200}))
        assert shop.events(3)[2]["m"]["id"] == "second"
        assert daemon.answers()
        assert daemon.stop(timeout=8) == 0


def test_a_fire_that_nsqd_cannot_take_becomes_a_failed_run(sqlite_shop):
    shop = sqlite_shop
    shop.run("CREATE TABLE orders (id TEXT PRIMARY KEY, due DATETIME)")
    shop.add(("k" * 2400, PAST), ("short", PAST))
    daemon = shop.daemon(NSQ_MAX_MSG_SIZE=2048)
    [run] = until(lambda: daemon.request("GET", "/api/runs?state=failed")[1]["runs"])
    assert [event["id"] for event in shop.events(1)] == ["short"]
    assert daemon.stop() == 0

    daemon = shop.daemon()
    assert daemon.request("POST", f"/api/runs/{run['id']}/retry")[0] == 200
    assert [event["id"] for event in shop.events(2)] == ["short", "k" * 2400]
