"""What the daemon tells systemd, heard on a socket of our own."""

import asyncio
import socket
import tempfile
from contextlib import suppress

import pytest

from nsq_scheduler import systemd
from nsq_scheduler.daemon import running
from nsq_scheduler.engine import health
from nsq_scheduler.engine.cluster import heartbeat
from nsq_scheduler.settings import Settings
from tests.faults.tools import database_name
from tests.support.proxy import Proxy
from tests.support.service import Service
from tests.support.waiting import until, until_async


class Manager:
    def __init__(self, channel):
        self._channel = channel
        self._lines = []
        self.environment = {"NOTIFY_SOCKET": channel.getsockname(), "WATCHDOG_USEC": "100000"}

    def heard(self):
        with suppress(BlockingIOError):
            while True:
                self._lines += self._channel.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
        return self._lines

    async def listen(self, reports):
        """The lines from now until that many statuses have come."""
        self.heard().clear()
        await until_async(lambda: sum("STATUS=" in line for line in self.heard()) >= reports)
        return set(self.heard())


@pytest.fixture
def manager():
    # Not tmp_path, which can be too long for a socket's name.
    with (
        tempfile.TemporaryDirectory() as directory,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
    ):
        channel.bind(f"{directory}/notify")
        yield Manager(channel)


def test_from_ready_to_stopping(manager, tmp_path, nsqd, topic):
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        daemon = service.daemon(wait=False, **manager.environment)
        until(lambda: "STATUS=ready" in manager.heard(), 30)
        assert manager.heard()[:2] == ["READY=1", "WATCHDOG=1"]
        daemon.process.terminate()
        until(lambda: "STOPPING=1" in manager.heard())
        assert daemon.wait() == 0


def test_a_wrong_password_fails_the_start(manager, mysql_service, mariadb):
    url = mysql_service.settings["SQL_URL"].replace(f":{mariadb.password}@", ":wrong@")
    assert mysql_service.daemon(wait=False, SQL_URL=url, **manager.environment).wait() == 2
    assert "READY=1" not in manager.heard()


async def test_the_watchdog_is_fed_in_a_backlog_and_an_outage_but_not_when_stuck(
    manager, mysql_service, mariadb, monkeypatch
):
    service = mysql_service
    for name, value in manager.environment.items():
        monkeypatch.setenv(name, value)
    # Each phase below lasts longer than this.
    monkeypatch.setattr(health, "STUCK_AFTER_SECONDS", 1)
    monkeypatch.setattr(health, "UNREADY_AFTER_SECONDS", 1)
    monkeypatch.setattr(heartbeat, "BEAT_EVERY_MS", 100)
    named = {name.lower(): value for name, value in service.settings.items()}
    with Proxy(mariadb.port) as proxy:
        named["sql_url"] = named["sql_url"].replace(f":{mariadb.port}/", f":{proxy.port}/")
        settings = Settings(**named, port=0, poll_every=20, scheduler_batch_size=1)
        async with running(settings) as (engine, _):
            reporting = asyncio.create_task(systemd.report_to_systemd(engine))
            # A million missed times, fired one to a batch.
            missed = {"every": 100, "misfire": "all"}
            service.send(service.start("behind", missed, restore={"next_at": 1_600_000_000_000}))
            await until_async(lambda: len(service.fired.messages) > 2)
            await manager.listen(50)
            manager.heard().clear()
            await until_async(lambda: {"WATCHDOG=1", "STATUS=ready"} <= set(manager.heard()))
            assert service.fires()[-1]["due_at"].startswith("2020")

            proxy.refuse()
            await until_async(lambda: "store" in engine.problems)
            lines = await manager.listen(4)
            assert "WATCHDOG=1" in lines
            assert any(line.startswith("STATUS=store: ") for line in lines)

            proxy.heal()
            await until_async(lambda: not engine.problems)

            # A dump holds the table: the node says so, and a restart would not help.
            with mariadb.connect(database_name(named["sql_url"])) as dump:
                await asyncio.to_thread(dump.query, "LOCK TABLES scheduler WRITE")
                await until_async(lambda: "Firing: another" in engine.problems.get("progress", ""))
                waiting = "SELECT id FROM information_schema.processlist WHERE db = DATABASE()"
                assert dump.query(waiting) <= settings.sql_max_connections + 1
            await until_async(lambda: not engine.problems)

            await engine.firing.stop()
            stuck = "STATUS=stuck; progress: Firing: a step has not ended"
            await until_async(lambda: stuck in manager.heard())
            assert await manager.listen(4) == {stuck}
            reporting.cancel()
