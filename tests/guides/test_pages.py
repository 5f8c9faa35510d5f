"""The commands of the tutorial and the how-tos work, and print what the pages say."""

import re
from contextlib import ExitStack

import pytest

from nsq_scheduler.client import after, daily, publish, script
from tests.actions.receiver import Endpoint, Receiver
from tests.support.waiting import until

from .examples import EXAMPLES, OrderService, python_command
from .reader import DOCS, Reader


@pytest.fixture
def scheduler_settings(tmp_path):
    (tmp_path / "installed").mkdir()
    return {"scripts_dir": tmp_path / "installed"}


@pytest.fixture
def scheduler_start():
    """A Saturday, on which nothing in the pages is about to fire."""
    return "2037-03-07T12:01Z"


def test_the_tutorial(scheduler, tmp_path):
    page = (DOCS / "tutorial.md").read_text()
    service = OrderService(tmp_path, python_command, scheduler.nsqd_address, EXPIRE_AFTER="30s")
    reader = Reader(scheduler, tmp_path)
    reader.swaps["127.0.0.1:8000"] = f"127.0.0.1:{service.port}"
    with ExitStack() as running:
        reader.follow("tutorial.md", start_service=lambda: running.enter_context(service))
        until(lambda: "expired" in service.log)
    assert f"```text\n{service.log.partition(chr(10))[2]}```" in page
    assert [fire.id for fire in scheduler.fires] == ["order-2:expire", "order-4:expire"]
    source = (EXAMPLES / "python/orders.py").read_text()
    for quoted in re.findall(r"```python\n(.*?)```", page, re.S):
        assert all(line in source for line in quoted.splitlines())


def test_replay_lost_messages(scheduler, tmp_path):
    def fire_some():
        for topic in ("orders", "orders", "orders", "mail"):
            scheduler.client.start(None, after("10m"), publish(topic, {}))
        scheduler.advance("1h")

    Reader(scheduler, tmp_path).follow("how-to/replay-lost-messages.md", fire_some=fire_some)
    assert (len(scheduler.published("orders")), len(scheduler.published("mail"))) == (6, 1)


def test_keep_timers_in_git(scheduler, tmp_path):
    Reader(scheduler, tmp_path).follow("how-to/keep-timers-in-git.md")
    assert scheduler.client.get("invoices").state == "paused"


def test_move_a_crontab(scheduler, tmp_path):
    (tmp_path / "uploads").mkdir()
    reader = Reader(scheduler, tmp_path)
    # `make test-systemd` installs the scripts as the page says. Here they get a home of their own.
    reader.swaps["nsq-scheduler apply"] = (
        f"sed -i 's|=~shop|={tmp_path}|' scripts/*; cp scripts/* installed; nsq-scheduler apply"
    )
    reader.follow("how-to/move-a-crontab.md")
    assert len(list(tmp_path.glob("uploads-*-*-*.tgz"))) == 1


def test_survive_an_outage(scheduler, tmp_path):
    with Receiver() as partner:
        target, statuses = f"127.0.0.1:{partner.server_port}", {"/ship": 503, "/shpi": 503}
        for path in statuses:
            partner.endpoints[path] = Endpoint(path, [lambda _, path=path: statuses[path]])
        reader = Reader(scheduler, tmp_path)
        reader.swaps["https://partner.example.com"] = f"http://{target}"
        reader.swaps["partner.example.com:443"] = target
        returned = {"/ship": 200, "/shpi": 404}
        reader.follow(
            "how-to/survive-an-outage.md", partner_returns=lambda: statuses.update(returned)
        )
    assert [run.state for run in scheduler.client.runs()] == ["succeeded"] * 3


def test_find_a_missing_fire(scheduler, tmp_path):
    client, backup = scheduler.client, tmp_path / "installed/backup"

    def a_bad_night():
        backup.write_text("#!/bin/sh\necho '/backups: No space left on device'; exit 1\n")
        backup.chmod(0o700)
        client.start("backup", daily().at("02:30"), script("backup"))
        client.start("report", daily().at("06:00"), publish("reports", {}), by="dana")
        client.pause("report", by="dana", reason="The ledger is down")
        scheduler.advance("20h")

    Reader(scheduler, tmp_path).follow(
        "how-to/find-a-missing-fire.md",
        a_bad_night=a_bad_night,
        free_the_disk=lambda: backup.write_text("#!/bin/sh\n"),
    )
    assert [fire.id for fire in scheduler.fires] == ["backup", "report"]
    assert [run.state for run in client.runs()] == ["succeeded"]


def test_run_on_kubernetes(scheduler, tmp_path):
    Reader(scheduler, tmp_path).follow("how-to/run-on-kubernetes.md")
    assert scheduler.client.get("nightly-report").state == "scheduled"


def test_erasing_a_persons_data(scheduler, tmp_path):
    Reader(scheduler, tmp_path).follow("how-to/erase-a-persons-data.md")
    assert scheduler.client.get("reminder-1") is None
    assert not scheduler.client.is_erasing("customer-7")
