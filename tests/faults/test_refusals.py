"""A server that will not take one thing goes on taking the rest."""

import time
from collections import Counter

import pytest

from tests.support.servers import Nsqd
from tests.support.service import Service, now_ms

from .tools import PATIENCE, assert_works, database_name, store, store_url, wait_unready


@pytest.mark.real_nsqd
def test_a_topic_that_nsqd_cannot_write_waits_alone(tmp_path, topic):
    with (
        Nsqd(tmp_path, "--mem-queue-size=0") as nsqd,
        Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service,
    ):
        obstacle = nsqd.spoil("full")
        service.daemon()
        at = {"at": now_ms() + 1000}
        action = {"type": "publish", "topic": "full", "text": "fire"}
        service.send(service.start("asks", {"after": "1h"}, notify="full", reply_to="full"))
        commands = [service.start(name, at) for name in "abz"]
        commands[1]["action"] = action
        store(service, commands)
        assert Counter(fire["id"] for fire in service.fired_by(at["at"])) == {"a": 1, "z": 1}

        obstacle.rmdir()
        bodies = [message.body for message in service.tap("full").wait(3, PATIENCE)]
        assert len(bodies) == 3 and b"fire" in bodies
        assert len(service.fired_by(now_ms())) == 2


def test_a_missing_table_is_named_and_not_redialled_in_a_storm(server_service, database_server):
    name = database_name(store_url(server_service))
    daemon = server_service.daemon(POLL_EVERY=50)
    database_server.query("ALTER TABLE scheduler_outbox RENAME TO away", database=name)
    assert "scheduler_outbox" in wait_unready(daemon)
    time.sleep(1.5)  # Long enough to dial again, which must not count as a recovery.
    database_server.query("ALTER TABLE away RENAME TO scheduler_outbox", database=name)
    assert_works(server_service)
    assert daemon.log.count("database connected") == 2


def test_timers_fire_behind_one_that_is_due_and_locked(server_service, database_server):
    service = server_service
    service.daemon(POLL_EVERY=600_000)
    due = now_ms() + 1500
    store(service, [service.start(f"t{n}", {"at": due + n * 300}) for n in range(4)])
    with database_server.connect(database_name(store_url(service))) as admin:
        admin.cursor().execute("BEGIN")
        admin.cursor().execute("SELECT id FROM scheduler WHERE id = 't0' FOR UPDATE")
        # Well before the reading of nsqd that an idle node takes anyway.
        assert {"t1", "t2", "t3"} <= {fire["id"] for fire in service.fires(3, timeout=6)}
