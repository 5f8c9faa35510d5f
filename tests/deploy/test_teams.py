"""A scheduler for each team, on one database and one bus: docs/how-to/keep-teams-apart.md."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from nsq_scheduler.client import Client, after, publish
from nsq_scheduler.errors import SchedulerError
from tests.support.daemon import Daemon
from tests.support.process import http_request
from tests.support.servers import Nsqd
from tests.support.service import Service, now_ms
from tests.support.waiting import until

from .paths import ROOT

PAGE = (ROOT / "docs/how-to/keep-teams-apart.md").read_text()


def test_neither_team_can_see_cancel_or_delay_the_others_timers(tmp_path, nsqd, mysql_url, topic):
    with (
        Service(tmp_path, nsqd, mysql_url, f"{topic}-a") as billing,
        Service(tmp_path, nsqd, mysql_url, f"{topic}-b") as shop,
    ):
        ours = billing.daemon(wait=False, SQL_TABLE="team_billing", API_TOKEN="billing")
        theirs = shop.daemon(SQL_TABLE="team_shop", API_TOKEN="shop")
        billing.ask(billing.start("invoice", {"after": "1h"}, tags=["all"]))

        assert theirs.request("GET", "/api/timers")[1]["timers"] == []
        as_shop = {"Authorization": "Bearer shop"}
        assert http_request(ours.port, "GET", "/api/timers", None, as_shop)[0] == 401
        shop.ask({"type": "cancel", "id": "invoice"}, {"type": "cancel", "tag": "all"})
        assert ours.request("GET", "/api/timers/invoice")[1]["state"] == "scheduled"

        # A backlog that nobody takes would hold back every timer of its own scheduler.
        theirs.kill()
        shop.send(*(shop.start(f"order-{number}", {"after": 0}) for number in range(1000)))
        billing.send(billing.start("reminder", {"after": 0}))
        assert [fire["id"] for fire in billing.fires(1)] == ["reminder"]


def test_a_scheduler_on_anothers_topic_takes_no_command_and_stops_nobody(mysql_service, tmp_path):
    service, sent = mysql_service, []
    rightful = service.daemon(NODE_NAME="scheduler")
    # Not even the names tell them apart.
    mistaken = [
        service.daemon(wait=False, NODE_NAME="scheduler", SQL_TABLE="other"),
        service.daemon("run-due", wait=False, SQL_URL=f"sqlite:///{tmp_path}/other.db"),
    ]
    # Meanwhile, a rolling upgrade.
    successor = service.daemon(wait=False, NODE_NAME="scheduler")

    def have_left():
        sent.append(f"timer-{len(sent)}")
        service.ask(service.start(sent[-1], {"after": "1h"}))
        return all(each.process.poll() is not None for each in mistaken)

    until(have_left, 60)
    for each in mistaken:
        assert each.wait() == 2
        assert "SCHEDULER_TOPIC: another scheduler takes commands" in each.log
    until(successor.answers, 30)
    assert rightful.answers()
    rightful.process.terminate()
    assert rightful.wait() == 0
    service.send(*({"type": "modify", "id": each, "schedule": {"after": 0}} for each in sent))
    service.fires(len(sent), 60)  # Two daemons keep no order between them.
    assert {fire["id"] for fire in service.fired_by(now_ms() + 100)} == set(sent)


def test_a_name_in_common_with_one_of_its_own_nodes_does_not_hide_a_stranger(mysql_service):
    service = mysql_service
    service.daemon(NODE_NAME="first")
    other = {"SQL_TABLE": "other"}
    service.daemon(NODE_NAME="first", SCHEDULER_TOPIC=f"{service.topic}-other", **other)
    assert service.daemon(wait=False, NODE_NAME="second", **other).wait() == 2


@pytest.fixture
def auth_server():
    """Answers as the page says, to the secrets `TEAM scheduler` and `TEAM services`."""
    answers = re.findall(r"```json\n(.*?)```", PAGE, re.S)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            team, role = parse_qs(urlsplit(self.path).query)["secret"][0].split()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answers[role == "services"].replace("billing", team).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.real_nsqd
def test_the_grants_let_a_team_work_and_keep_it_from_the_others(tmp_path, auth_server):
    with Nsqd(tmp_path, f"--auth-http-address={auth_server}") as nsqd:
        settings = {
            "SQL_URL": f"sqlite:///{tmp_path}/timers.db",
            "SCHEDULER_TOPIC": "scheduler-billing",
            "NSQ_AUTH_SECRET": "billing scheduler",
            **nsqd.settings,
        }

        def client(team):
            address, secret = settings["NSQD_TCP_ADDRESSES"], f"{team} services"
            return Client.over_nsq(
                address, topic="scheduler-billing", wait=team == "billing", auth_secret=secret
            )

        with Daemon(tmp_path, **settings) as daemon, client("billing") as ours:
            ours.start("own", after("0s"), publish("billing.invoices", {}))
            ours.start("across", after("0s"), publish("scheduler-shop", {"type": "cancel"}))
            with client("shop") as theirs, pytest.raises(SchedulerError, match="not authorise"):
                theirs.cancel("own")
            until(lambda: daemon.request("GET", "/api/timers/own")[1]["state"] == "done")
            until(lambda: re.search("scheduler-shop.*UNAUTHORIZED", daemon.log))
