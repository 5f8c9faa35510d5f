"""The database or nsqd is absent, goes away or falls silent, and returns."""

import threading

import pytest

from tests.support.waiting import until

from .tools import (
    PATIENCE,
    assert_each_fires_once,
    assert_works,
    database_name,
    starts,
    store,
    store_url,
    through,
    wait_for_all,
    wait_unready,
)


@pytest.fixture
def launch(server_service, database_proxy, bus_proxy):
    url = through(database_proxy, store_url(server_service))
    settings = {"SQL_URL": url, "NSQD_TCP_ADDRESSES": bus_proxy.address}
    return lambda **more: server_service.daemon(**settings, **more)


@pytest.fixture(params=["store", "bus"])
def part(request, database_proxy, bus_proxy):
    return request.param, database_proxy if request.param == "store" else bus_proxy


def test_absent_at_the_start_and_again_later(server_service, launch, part):
    service, (name, proxy) = server_service, part
    proxy.refuse()
    before = starts(service, 100, {"after": 0}, "before")
    service.send(*before)
    daemon = launch(wait=False)
    wait_unready(daemon)
    until(lambda: "refused" in wait_unready(daemon).lower(), PATIENCE)
    proxy.heal()
    assert_each_fires_once(service, before)

    stored = starts(service, 100, {"after": 500}, "stored")
    store(service, stored)
    proxy.refuse()
    assert name in wait_unready(daemon)
    during = starts(service, 100, {"after": 0}, "during")
    service.send(*during)
    proxy.heal()
    wait_for_all(service, before + stored + during)
    daemon.wait_ready()


def test_a_silent_database_is_noticed_and_outlived(server_service, launch, database_proxy):
    service, proxy = server_service, database_proxy
    daemon = launch()
    stored = starts(service, 100, {"after": 500}, "stored")
    store(service, stored)
    proxy.stall()
    during = starts(service, 100, {"after": 0}, "during")
    service.send(*during)
    assert "store" in wait_unready(daemon)
    proxy.heal()
    wait_for_all(service, stored + during)
    daemon.wait_ready()


def test_a_connection_that_falls_silent_just_after_login_is_given_up(
    server_service, launch, database_proxy
):
    released = threading.Event()
    database_proxy.on(b"ISOLATION LEVEL", released.wait)
    try:
        launch()
        assert database_proxy.tripped.is_set()
        assert_works(server_service)
    finally:
        released.set()


def test_sigterm_during_an_outage_exits_0(launch, database_proxy, bus_proxy):
    daemon = launch()
    database_proxy.refuse()
    bus_proxy.refuse()
    wait_unready(daemon)
    assert daemon.stop() == 0


@pytest.mark.not_on_postgres
@pytest.mark.parametrize("ceiling", [1, 3])
def test_max_connections_is_a_ceiling(server_service, mariadb, ceiling):
    service, name = server_service, database_name(store_url(server_service))
    service.daemon(SQL_MAX_CONNECTIONS=ceiling, SCHEDULER_BATCH_SIZE=20)
    counts, killed = [], set()
    with mariadb.connect() as connection, connection.cursor() as cursor:

        def watch(fires):
            cursor.execute("SELECT id FROM information_schema.processlist WHERE db = %s", [name])
            ids = {row[0] for row in cursor.fetchall()} - killed
            counts.append(len(ids))
            return len(service.fired.messages) >= fires and ids

        service.send(*starts(service, 3000, {"after": 0}))
        # One connection dies while the others are in use, and the pool is replaced.
        killed.add(min(until(lambda: watch(200), PATIENCE)))
        cursor.execute("KILL %s", list(killed))
        until(lambda: watch(3000), PATIENCE)
    # The server may list for a moment a connection that has been closed.
    lasting = [min(counts[at : at + 20]) for at in range(len(counts) - 20)]
    assert 1 <= max(lasting) <= ceiling


@pytest.mark.real_nsqd
def test_a_node_whose_database_is_silent_leaves_commands_to_others(
    server_service, launch, database_proxy
):
    service = server_service
    launch()
    assert_works(service)
    database_proxy.stall()

    def holds_some_and_takes_no_more():
        service.send({"type": "cancel", "id": "any"})
        channel = service.nsqd.channel(service.topic, "nsq_scheduler")
        # Once it has given up on the database it holds none, so this is from before.
        return channel["in_flight_count"] > 0 and channel["depth"] > 20

    until(holds_some_and_takes_no_more, 5)
