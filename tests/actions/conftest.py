import pytest

from tests.conftest import unique_name
from tests.support.service import Service

from .receiver import Receiver
from .team import Team, with_tasks, write_script

LEASE = 2.0
WEBHOOK_SECRET = "whsec_dGhlIG5ldyBzaWduaW5nIGtleSBmb3IgdGVzdHM="
OLD_WEBHOOK_SECRET = "whsec_dGhlIG9sZCBzaWduaW5nIGtleSBmb3IgdGVzdHM="


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("actions")


@pytest.fixture(scope="package")
def team(home, nsqd, chosen_server):
    """Two daemons that tests share. Only `a` has the tasks; each has its own scripts."""
    name = unique_name()
    chosen_server.query(f"CREATE DATABASE {name}")
    with Service(home, nsqd, chosen_server.url(name), name) as service:
        service.settings |= {
            "RUN_LEASE": f"{LEASE}s",
            "POLL_EVERY": 500,
            "HTTP_ALLOW": "127.0.0.1",
            "WEBHOOK_SECRET": f"{WEBHOOK_SECRET},{OLD_WEBHOOK_SECRET}",
            "EVENTS_TOPIC": f"{name}.events",
            "PAYMENTS_KEY": "a secret of the task modules",
            "LOG_LEVEL": "debug",
        }
        for node in "ab":
            write_script(home / node, "pwd", "where")
        write_script(home / "b", "true", "only-b")
        write_script(home / "a", "exit 1", "fails-on-a")
        write_script(home / "b", "sleep 0.5", "fails-on-a")
        extras = {
            "a": {"NODE_ROLES": "worker", **with_tasks(home)},
            "b": {"NODE_ROLES": "worker,db"},
        }
        daemons = [
            service.daemon(wait=False, NODE_NAME=node, SCRIPTS_DIR=home / node, **extra)
            for node, extra in extras.items()
        ]
        for daemon in daemons:
            daemon.wait_ready()
        team = Team(service, *daemons)
        team.failed = service.tap(f"{name}.failed")
        team.events = service.tap(f"{name}.events")
        yield team
    chosen_server.drop(name)


@pytest.fixture
def script(home):
    """Gives both daemons a script with this body, and returns the action that runs it."""
    return lambda body: write_script(home / "b", body, write_script(home / "a", body)["name"])


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
