"""A cancel that nsqd accepted in time wins, wherever it is stuck.

Each test first gets the cancels stuck, and only then sets the due time, over HTTP. So they are in
time however busy the machine is.
"""

import time

import pytest

from nsq_scheduler.model.ordering.stamp import IN_TIME_MS
from tests.support.nsq import mpub
from tests.support.proxy import Proxy
from tests.support.servers import Lookupd, Nsqd, any_nsqd
from tests.support.service import now_ms
from tests.support.waiting import until

from .tools import PATIENCE, starts, store, store_url, through

DOOMED = 200
CANCELS = [{"type": "cancel", "id": f"t{n}"} for n in range(DOOMED)]


def store_timers(service):
    store(service, starts(service, DOOMED + 1, {"after": "1h"}))


def make_due(daemon):
    schedule = {"at": now_ms() + IN_TIME_MS + 1}
    moves = [{"type": "modify", "id": f"t{n}", "schedule": schedule} for n in range(DOOMED + 1)]
    until(lambda: daemon.request("POST", "/api/commands", moves)[0] == 200, PATIENCE)


def held_back(daemon):
    return until(lambda: daemon.request("GET", "/stats")[1]["held_back"], PATIENCE)


def assert_only_the_last_fires(service):
    service.fires(1, PATIENCE)
    assert [fire["id"] for fire in service.fired_by(now_ms(), PATIENCE)] == [f"t{DOOMED}"]


def both(*nsqds):
    return {name: ",".join(nsqd.settings[name] for nsqd in nsqds) for name in nsqds[0].settings}


@pytest.mark.parametrize(("fault", "names"), [("freeze", "aa"), ("kill", "ab")])
def test_when_one_of_two_daemons_fails_even_with_the_same_name(server_service, fault, names):
    service = server_service
    victim, other = (service.daemon(wait=False, NODE_NAME=name) for name in names)
    for daemon in (victim, other):
        daemon.wait_ready()
    store_timers(service)
    victim.freeze()
    service.send(*CANCELS)
    getattr(victim, fault)()
    make_due(other)
    assert_only_the_last_fires(service)


def test_when_the_only_daemon_crashes_and_restarts(sqlite_service):
    service = sqlite_service
    daemon = service.daemon()
    store_timers(service)
    daemon.freeze()
    service.send(*CANCELS)
    daemon.kill()
    make_due(daemon.start())
    assert_only_the_last_fires(service)


def test_when_one_of_two_daemons_cannot_commit(server_service, database_proxy):
    service = server_service
    service.daemon(SQL_URL=through(database_proxy, store_url(service)))
    other = service.daemon()
    store_timers(service)
    database_proxy.stall()
    service.send(*CANCELS)
    make_due(other)
    assert_only_the_last_fires(service)


def test_when_the_channel_is_paused_and_the_wait_is_reported(sqlite_service):
    service = sqlite_service
    daemon, channel = service.daemon(), f"topic={service.topic}&channel=nsq_scheduler"
    store_timers(service)
    service.nsqd.request("POST", f"/channel/pause?{channel}")
    time.sleep(0.05)  # nsqd does not say when it has stopped sending.
    service.send(*CANCELS)
    make_due(daemon)

    held = held_back(daemon)
    assert "the channel is paused, with" in held["cause"] and held["for_ms"] >= 1000
    assert "\nnsq_scheduler_held_back_seconds 0.0" not in daemon.request("GET", "/metrics")[1]
    until(lambda: "timers are held back" in daemon.log and held["since"] in daemon.log)
    service.nsqd.request("POST", f"/channel/unpause?{channel}")
    assert_only_the_last_fires(service)
    until(lambda: "timers are no longer held back" in daemon.log)
    assert daemon.request("GET", "/stats")[1]["held_back"] is None


def test_after_a_restart_when_they_wait_in_a_distant_nsqd(sqlite_service, tmp_path):
    service, near = sqlite_service, sqlite_service.nsqd
    far = service.keep(any_nsqd(tmp_path / "far"))
    tcp, http = (service.keep(Proxy(port, delay=0.07)) for port in (far.tcp_port, far.http_port))
    service.settings |= {
        "NSQD_TCP_ADDRESSES": f"{near.tcp_address},{tcp.address}",
        "NSQD_HTTP_ADDRESSES": f"{near.http_address},{http.address}",
    }
    mpub(far.tcp_address, service.topic, CANCELS)
    # Earlier than the cancels, and due as soon as the daemon has read them from the near nsqd.
    service.send(*starts(service, DOOMED + 1, {"after": 0}, sent_at=now_ms() - 60_000))
    service.daemon()
    assert_only_the_last_fires(service)


@pytest.mark.real_nsqd
def test_when_they_are_lost_with_a_connection_among_many_channels(own_nsqd_service):
    service, nsqd = own_nsqd_service, own_nsqd_service.nsqd
    nsqd.request("POST", "/topic/create?topic=other")
    for number in range(300):
        nsqd.request("POST", f"/channel/create?topic=other&channel=c{number}%23ephemeral")
    proxy = service.keep(Proxy(nsqd.tcp_port))
    daemon = service.daemon(NSQD_TCP_ADDRESSES=proxy.address)
    store_timers(service)
    proxy.stall()
    service.send(*CANCELS)
    proxy.cut()
    proxy.heal()
    make_due(daemon)
    assert_only_the_last_fires(service)


@pytest.mark.real_nsqd
def test_when_their_nsqd_is_down_and_unlisted_as_the_daemon_starts(sqlite_service, tmp_path):
    service = sqlite_service
    lookupd = service.keep(Lookupd(tmp_path))
    other = service.keep(Nsqd(tmp_path, f"--lookupd-tcp-address={lookupd.tcp_address}"))
    until(lambda: lookupd.request("GET", "/nodes")["producers"])
    daemon = service.daemon(LOOKUPD_HTTP_ADDRESSES=lookupd.http_address, SILENCE_LIMIT="0")
    store_timers(service)
    daemon.stop()
    mpub(other.tcp_address, service.topic, CANCELS)
    other.stop()
    make_due(daemon.start())
    assert f"nsqd {other.tcp_address}" in held_back(daemon)["cause"]
    other.start()
    assert_only_the_last_fires(service)


def test_a_silent_nsqd_is_waited_for_and_then_passed_over(sqlite_service, tmp_path):
    service, other = sqlite_service, sqlite_service.keep(any_nsqd(tmp_path / "other"))
    daemon = service.daemon(**both(service.nsqd, other), SILENCE_LIMIT="3500ms")
    until(lambda: not daemon.request("GET", "/stats")[1]["away"])
    frozen_at = now_ms()
    other.freeze()
    store(service, [service.start("waits", {"after": 2 * IN_TIME_MS})])
    service.fires(1, PATIENCE)
    assert service.fired.messages[0].timestamp_ns // 1_000_000 >= frozen_at + 3400
    [error] = [line for line in daemon.log.splitlines() if '"level": "error"' in line]
    assert "is passed over" in error and other.tcp_address in error
    assert "\nnsq_scheduler_passed_over_total 1.0" in daemon.request("GET", "/metrics")[1]
