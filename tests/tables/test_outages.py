"""A table that cannot be reached is waited for as an nsqd is."""

from urllib.parse import urlsplit

import pytest

from tests.support.proxy import Proxy
from tests.support.service import now_ms
from tests.support.waiting import until

from .conftest import cancel, ids, on_mysql, on_postgres


@pytest.fixture
def proxy(table):
    port = urlsplit(table.shop.url).port
    proxy = table.service.keep(Proxy(port))
    proxy.url = table.shop.url.replace(f":{port}/", f":{proxy.port}/")
    return proxy


def stats(daemon):
    return daemon.request("GET", "/stats")[1]


def wait_until_held(daemon):
    return until(lambda: stats(daemon)["held_back"], 30)["cause"]


@on_postgres
def test_timers_wait_for_a_table_not_seen_since_the_start(table, proxy):
    service = table.service
    service.send(service.start("paid", {"after": 0}), service.start("unpaid", {"after": 0}))
    table.send(cancel("paid"))
    proxy.refuse()
    daemon = table.daemon(url=proxy.url, wait=False, SILENCE_LIMIT="100ms")
    until(lambda: "a command table cannot be read" in daemon.log, 30)
    assert "scheduler_commands" in wait_until_held(daemon)
    status, problems = daemon.request("GET", "/ready")
    assert status == 503 and "refused" in problems["commands"]
    proxy.heal()
    assert ids(service.fired_by(now_ms())) == ["unpaid"]
    daemon.wait_ready()


@on_postgres
def test_a_table_that_was_empty_and_goes_silent_is_passed_over_until_it_is_back(table, proxy):
    service, daemon = table.service, table.daemon(url=proxy.url, SILENCE_LIMIT="100ms")
    service.fired_by(now_ms() + 200)  # So far off that the ready node must read the table for it.
    proxy.stall()
    table.send(service.start("meanwhile", {"after": 0}))
    assert service.fired_by(now_ms() + 200) == []
    assert stats(daemon)["passed_over"] == 1
    assert "does not answer" in daemon.request("GET", "/ready")[1]["commands"]
    proxy.heal()
    assert ids(service.fires(3))[-1] == "meanwhile"
    daemon.wait_ready()


@on_mysql
def test_a_table_that_is_lost_with_the_store_is_read_before_timers_fire_again(table, proxy):
    service, url = table.service, table.service.settings["SQL_URL"]
    store = service.keep(Proxy(proxy.target_port))
    url = url.replace(f":{store.target_port}/", f":{store.port}/")
    daemon = table.daemon(url=proxy.url, SQL_URL=url, SILENCE_LIMIT="100ms", POLL_EVERY=50)
    service.fired_by(now_ms())
    store.refuse()
    proxy.refuse()
    until(lambda: "store" in daemon.request("GET", "/ready")[1], 30)
    service.send(service.start("paid", {"after": "500ms"}))
    until(lambda: [x["state"] for x in stats(daemon)["away"].values()] == ["awaited"])
    table.send(cancel("paid"))
    store.heal()
    until(lambda: "scheduler_commands" in wait_until_held(daemon), 30)
    proxy.heal()
    assert service.fired_by(now_ms()) == []


@on_postgres
def test_rows_that_cannot_be_deleted_are_reported_and_fire_once_when_they_can(table):
    service, shop = table.service, table.shop
    shop.run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN RAISE ''kept for the audit''; END';"
        " CREATE TRIGGER keep BEFORE DELETE ON scheduler_commands"
        " FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    table.send(service.start("a", {"after": 0}))
    daemon = table.daemon(wait=False)
    until(lambda: "commands stay in their table" in daemon.log, 30)
    assert "kept for the audit" in wait_until_held(daemon)
    shop.run("DROP TRIGGER keep ON scheduler_commands")
    assert ids(service.fired_by(now_ms())) == ["a"]
