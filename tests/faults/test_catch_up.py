"""A timer waits until the commands sent before its due time have been applied."""

import threading
import time
from contextlib import contextmanager
from random import Random

import pytest

from tests.support.nsq import Publisher
from tests.support.service import now_ms
from tests.support.waiting import until

from .tools import PATIENCE, starts, store, store_url, through, wait_unready

DOOMED = 1000
#: More than nsqd keeps in memory, so that it serves them out of order.
OTHERS = 50_000


@contextmanager
def paused_channel(service):
    """Commands sent meanwhile come before a time that is then set over HTTP, on any machine."""
    channel = f"topic={service.topic}&channel=nsq_scheduler"
    service.nsqd.request("POST", f"/channel/pause?{channel}")
    yield
    service.nsqd.request("POST", f"/channel/unpause?{channel}")


def bury(service, daemon, interrupt, others=OTHERS):
    """Store timers, take the daemons out, and let the timers fall due behind a backlog.

    Among other commands, the backlog cancels or postpones all but the last of them.
    """
    earlier = now_ms() - 1000
    store(service, starts(service, DOOMED + 1, {"after": "1h"}, sent_at=earlier - 1000))
    commands = [{"type": "cancel", "id": f"other{n}"} for n in range(others)]
    commands += [{"type": "cancel", "id": f"t{n}"} for n in range(0, DOOMED, 2)]
    later = {"type": "modify", "schedule": {"after": "1h"}}
    commands += [later | {"id": f"t{n}"} for n in range(1, DOOMED, 2)]
    Random(1).shuffle(commands)
    with paused_channel(service):
        service.send(*commands)
        due = now_ms() + 1000
        sooner = {"type": "modify", "schedule": {"at": due}, "sent_at": earlier}
        moves = [sooner | {"id": f"t{n}"} for n in range(DOOMED + 1)]
        assert daemon.request("POST", "/api/commands?timers=false", moves)[0] == 200
        interrupt()
    time.sleep(max(due - now_ms(), 0) / 1000)


def assert_only_the_last_fires(service):
    service.fires(1, PATIENCE)
    assert [fire["id"] for fire in service.fired_by(now_ms(), PATIENCE)] == [f"t{DOOMED}"]


@pytest.mark.parametrize("daemons", [1, 2])
def test_after_downtime(server_service, daemons):
    service, daemon = server_service, server_service.daemon()
    bury(service, daemon, daemon.stop)
    for _ in range(daemons):
        service.daemon(wait=False)
    assert_only_the_last_fires(service)


def test_after_a_database_outage(server_service, database_proxy):
    service = server_service
    url = through(database_proxy, store_url(service))
    daemons = [service.daemon(wait=False, SQL_URL=url, SQL_MAX_CONNECTIONS=n) for n in (1, 3)]
    for daemon in daemons:
        daemon.wait_ready()
    bury(service, daemons[0], database_proxy.refuse, OTHERS // 2)
    for daemon in daemons:
        until(lambda: "store" in wait_unready(daemon), PATIENCE)  # noqa: B023
    database_proxy.heal()
    assert_only_the_last_fires(service)


@pytest.mark.real_nsqd
def test_after_a_restart_of_nsqd(own_nsqd_service):
    service, nsqd = own_nsqd_service, own_nsqd_service.nsqd
    daemon = service.daemon()
    # Frozen, it holds some of the commands, and nsqd saves those with the rest.
    bury(service, daemon, daemon.freeze, OTHERS // 2)
    nsqd.stop()
    daemon.thaw()
    wait_unready(daemon)
    nsqd.start()
    assert_only_the_last_fires(service)


def test_a_backlog_that_never_ends_holds_a_timer_only_until_the_limit(sqlite_service):
    service = sqlite_service
    # One command to a transaction is far slower than the flood.
    daemon = service.daemon(CATCH_UP_LIMIT="1s", SCHEDULER_BATCH_SIZE=1)
    flood = [{"type": "cancel", "id": n} for n in range(100_000)]
    last_answer = service.tap(f"{service.topic}.last")
    flood[-1]["reply_to"] = f"{service.topic}.last"
    with paused_channel(service):
        service.send(*flood)
        due = now_ms() + 500
        assert daemon.request("POST", "/api/commands", service.start("held", {"at": due}))[0] == 200
    [fire] = service.fires(1, PATIENCE)
    assert fire["id"] == "held" and not last_answer.messages
    assert service.fired.messages[0].timestamp_ns // 1_000_000 >= due + 1000
    [error] = [line for line in daemon.log.splitlines() if '"level": "error"' in line]
    assert "CATCH_UP_LIMIT has passed" in error
    # Which is named depends on whether the flood reached this node before the due time.
    assert "a backlog of" in error or "waiting for the database to store commands" in error
    assert "\nnsq_scheduler_catch_up_limit_passes_total 1.0" in daemon.request("GET", "/metrics")[1]


def test_steady_traffic_does_not_hold_a_timer_after_start_up(sqlite_service):
    service, done = sqlite_service, threading.Event()

    def chatter():
        with Publisher(service.nsqd.tcp_address) as publisher:
            while not done.wait(0.005):
                publisher.publish(service.topic, {"type": "cancel", "id": "other"})

    service.send(service.start("overdue", {"after": 0}))
    sender = threading.Thread(target=chatter)
    sender.start()
    try:
        service.daemon(CATCH_UP_LIMIT="1h")
        until(service.fires, PATIENCE)
    finally:
        done.set()
        sender.join()
    assert [fire["id"] for fire in service.fires()] == ["overdue"]
