"""Daemons that are killed, frozen and stopped, and daemons that work side by side."""

from collections import Counter

import pytest

from tests.support.service import now_ms

from .tools import (
    PATIENCE,
    assert_each_fires_once,
    starts,
    store,
    store_url,
    through,
    wait_for_all,
)


def test_a_kill_during_intake_loses_nothing(server_service, database_proxy):
    service = server_service
    victim = service.daemon(SQL_URL=through(database_proxy, store_url(service)))
    database_proxy.on(b"INTO scheduler (", victim.kill)
    commands = starts(service, 2000, {"after": 0})
    service.send(*commands)
    assert database_proxy.tripped.wait(PATIENCE)
    service.daemon()
    assert_each_fires_once(service, commands)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_fire_that_was_not_committed_repeats_with_its_fire_id(
    server_service, database_proxy, bus_proxy, fault
):
    service = server_service
    victim = service.daemon(
        SQL_URL=through(database_proxy, store_url(service)), NSQD_TCP_ADDRESSES=bus_proxy.address
    )
    bus_proxy.on(f"PUB {service.topic}.out".encode(), getattr(victim, fault))
    commands = starts(service, 100, {"at": now_ms() + 500})
    service.send(commands)
    service.fires(100, PATIENCE)

    service.daemon()
    fires = service.fires(200, PATIENCE)
    if fault == "freeze":
        victim.thaw()
        fires = wait_for_all(service, commands)
        victim.wait_ready()
    assert len({fire["id"] for fire in fires}) == 100
    assert set(Counter((fire["id"], fire["fire_id"]) for fire in fires).values()) == {2}


@pytest.mark.parametrize("connections", [1, 3])
def test_two_daemons_fire_each_time_exactly_once(server_service, connections):
    service = server_service
    settings = {"SQL_MAX_CONNECTIONS": connections, "SCHEDULER_BATCH_SIZE": 50}
    for daemon in [service.daemon(wait=False, **settings) for _ in range(2)]:
        daemon.wait_ready()
    thrice = {"every": 200, "max_runs": 3, "misfire": "all"}
    burst = starts(service, 3000, {"at": now_ms() + 1000})
    service.send(*burst, *starts(service, 300, thrice, "r"))

    service.fires(3900, PATIENCE)
    fires = service.fired_by(now_ms(), PATIENCE)
    assert len({(fire["id"], fire["run"]) for fire in fires}) == len(fires) == 3900


def test_a_rolling_restart_repeats_nothing(server_service):
    service = server_service
    daemons = [service.daemon(wait=False, SQL_MAX_CONNECTIONS=n) for n in (1, 3)]
    store(service, starts(service, 200, {"every": 100, "misfire": "all"}, "r"))
    once = []
    for number, daemon in enumerate(daemons):
        daemon.wait_ready()
        service.fires(len(service.fired.messages) + 200, PATIENCE)
        once += starts(service, 3000, {"after": 0}, f"once{number}-")
        service.send(*once[-3000:])
        assert daemon.stop() == 0
        daemon.start()
    store(service, [{"type": "cancel", "id": f"r{n}"} for n in range(200)])

    fires = wait_for_all(service, once)
    assert len({fire["fire_id"] for fire in fires}) == len(fires)
    runs = sorted(fire["run"] for fire in fires if fire["id"] == "r0")
    assert runs == list(range(1, len(runs) + 1))
