"""A real NSQ cluster: discovery, failover, nsqadmin and TLS."""

import json
from contextlib import ExitStack

import pytest

from nsq_scheduler import __version__
from tests.support.certs import Authority
from tests.support.nsq import Tap, mpub
from tests.support.servers import Lookupd, Nsqadmin, Nsqd
from tests.support.service import Service
from tests.support.waiting import until

from .tools import PATIENCE, assert_works, starts, wait_unready

pytestmark = pytest.mark.real_nsqd


@pytest.fixture
def launch(tmp_path):
    with ExitStack() as stack:
        yield lambda kind, *flags: stack.enter_context(kind(tmp_path, *flags))


def test_nsqd_and_daemons_come_and_go(launch, tmp_path, mysql_url, topic):
    lookupd = launch(Lookupd)
    announce = f"--lookupd-tcp-address={lookupd.tcp_address}"
    first = launch(Nsqd, announce)
    with Service(tmp_path, first, mysql_url, topic) as service:
        service.settings |= {
            "NSQD_TCP_ADDRESSES": "",
            "NSQD_HTTP_ADDRESSES": "",
            "LOOKUPD_HTTP_ADDRESSES": lookupd.http_address,
        }
        old = service.daemon()
        second = launch(Nsqd, announce)
        with Tap(second.tcp_address, f"{topic}.out") as tap:

            def fired(nsqd, prefix):
                """Send through this nsqd, and wait for the fires on either."""
                commands = starts(service, 50, {"after": 0}, prefix)
                mpub(nsqd.tcp_address, topic, commands)
                ids = {command["id"] for command in commands}
                return until(lambda: ids <= set(seen()), PATIENCE)

            def seen():
                return [json.loads(body)["m"]["id"] for body in service.fired.bodies + tap.bodies]

            assert fired(first, "a") and fired(second, "b")
            assert not tap.messages  # It keeps to one nsqd until that fails.
            service.fired_by(0)  # So the last batch is committed, and cannot repeat.
            first.kill()
            assert fired(second, "c")
            service.daemon()
            assert old.stop() == 0
            assert fired(second, "d")
            assert len(seen()) == len(set(seen()))


def test_nsqadmin_shows_the_node_and_the_rejected_and_failed_topics(launch, tmp_path, topic):
    lookupd = launch(Lookupd)
    nsqd = launch(Nsqd, f"--lookupd-tcp-address={lookupd.tcp_address}")
    admin = launch(Nsqadmin, f"--lookupd-http-address={lookupd.http_address}")
    script = tmp_path / "scripts" / "fail"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\nexit 1\n")
    script.chmod(0o755)
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        service.daemon(NODE_NAME="node-7", SCRIPTS_DIR=script.parent)
        failing = service.start("doomed", {"after": 0}, action={"type": "script", "name": "fail"})
        service.send(b"not JSON", failing)

        wanted = {topic, f"{topic}.rejected", f"{topic}.failed"}
        until(lambda: wanted <= set(admin.request("GET", "/api/topics")["topics"]), PATIENCE)
        for name in wanted - {topic}:
            assert admin.request("GET", f"/api/topics/{name}")["message_count"] == 1
        clients = admin.request("GET", f"/api/topics/{topic}/nsq_scheduler")["clients"]
        shown = {(client["user_agent"].split()[0], client["client_id"]) for client in clients}
        assert shown == {(f"nsq_scheduler/{__version__}", "node-7")}


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def tls_service(launch, tmp_path, topic, ca):
    """Its nsqd offers TLS, for the address 127.0.0.1 alone."""
    identity = ca.server(names=())
    nsqd = launch(
        Nsqd,
        f"--tls-cert={identity.cert}",
        f"--tls-key={identity.key}",
        f"--tls-root-ca-file={ca.cert}",
    )
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        yield service


def test_tls_to_nsqd(tls_service, ca):
    service = tls_service
    service.daemon(NSQ_TLS_CA=ca.cert.read_text())
    assert_works(service)
    assert {c["tls"] for c in service.nsqd.channel(service.topic, "nsq_scheduler")["clients"]} == {
        True
    }


def test_a_client_certificate_reaches_nsqd(launch, sqlite_service, ca):
    server, client = ca.server(), ca.client()
    nsqd = launch(
        Nsqd,
        f"--tls-cert={server.cert}",
        f"--tls-key={server.key}",
        f"--tls-root-ca-file={ca.cert}",
        "--tls-client-auth-policy=require-verify",
    )
    settings = {**nsqd.settings, "NSQ_TLS_CA": ca.cert}
    anonymous = sqlite_service.daemon(wait=False, **settings)
    known = sqlite_service.daemon(
        **settings, NSQ_TLS_CERT=client.cert, NSQ_TLS_KEY=client.key.read_text()
    )
    until(lambda: "nsqd unavailable" in anonymous.log, PATIENCE)
    assert "bus" in wait_unready(anonymous)
    assert "nsqd unavailable" not in known.log


def test_tls_to_nsqd_is_never_downgraded(tls_service, nsqd, ca, tmp_path):
    service, secure = tls_service, tls_service.nsqd
    cases = {
        "certificate verify failed": (secure.tcp_address, Authority(tmp_path, "other")),
        "not valid for 'localhost'": (f"localhost:{secure.tcp_port}", ca),
        "does not offer it": (nsqd.tcp_address, ca),
    }
    daemons = {
        cause: service.daemon(wait=False, NSQD_TCP_ADDRESSES=address, NSQ_TLS_CA=trusted.cert)
        for cause, (address, trusted) in cases.items()
    }
    for cause, daemon in daemons.items():
        until(lambda: cause in daemon.log, PATIENCE)  # noqa: B023
        assert "bus" in wait_unready(daemon)
    assert not any(each.channel(service.topic, "nsq_scheduler") for each in (secure, nsqd))
