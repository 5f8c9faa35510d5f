"""TLS and the auth secret, against the real nsqd."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic import SecretStr

from nsq_scheduler.bus.config import BusConfig
from nsq_scheduler.cli.node.check import run_check
from nsq_scheduler.settings import Settings
from nsq_scheduler.tls import client_context
from tests.support.certs import Authority
from tests.support.waiting import until_async

pytestmark = [pytest.mark.real_nsqd, pytest.mark.usefixtures("any_loop")]

SECRET = "open-sesame"


@pytest.fixture
def auth():
    """An auth server for nsqd. `asked` lists each secret seen, and whether it came over TLS."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            server.asked.append((query["secret"][0], query["tls"][0]))
            grant = {"topic": "^ok", "channels": [".*"], "permissions": server.permissions}
            grants = [grant] if query["secret"] == [SECRET] else []
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"ttl": 3600, "authorizations": grants}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.permissions = [], ["subscribe", "publish"]
        server.flag = f"--auth-http-address=127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


def strict(ca, server=None):
    server = server or ca.server()
    return [
        f"--tls-cert={server.cert}",
        f"--tls-key={server.key}",
        f"--tls-root-ca-file={ca.cert}",
        "--tls-client-auth-policy=require-verify",
    ]


def trusting(ca, client=None):
    bundle = f"# Főtanúsítvány\n{ca.cert.read_text()}"  # Real bundles have such comments.
    cert, key = (str(client.cert), SecretStr(str(client.key))) if client else (None, None)
    return client_context("TLS", bundle, cert, key)


async def test_tls_with_a_client_certificate_and_a_secret(bus, launch, auth, ca):
    nsqd = launch(*strict(ca), auth.flag)
    cluster = bus.cluster(nsqd.tcp_port, tls=trusting(ca, ca.client()), auth_secret=SECRET)
    publisher = bus.publisher(cluster)
    subscriber, received = bus.subscriber(cluster, "ok")
    await publisher.wait_ready()
    assert await publisher.publish({"ok": [b"x" * 1000] * 3000}) == []
    await until_async(lambda: subscriber.finish(received) or len(received) == 3000)
    assert set(auth.asked) == {(SECRET, "true")}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("wrong CA", "certificate verify failed"),
        ("wrong name", "mismatch"),
        ("server without TLS", "does not offer it"),
        ("no client certificate", "certificate"),
        ("client without TLS", "TLS required"),
    ],
)
async def test_a_tls_fault_is_refused_and_the_secret_kept(bus, launch, auth, ca, fault, cause):
    flags, context = strict(ca), trusting(ca, ca.client())
    match fault:
        case "wrong CA":
            context = trusting(Authority(ca.cert.parent, "other"), ca.client())
        case "wrong name":
            flags = strict(ca, ca.server(names=["elsewhere"], addresses=[]))
        case "server without TLS":
            flags = []
        case "no client certificate":
            context = trusting(ca)
        case "client without TLS":
            context = None
    nsqd = launch(*flags, auth.flag)
    cluster = bus.cluster(nsqd.tcp_port, tls=context, auth_secret=SECRET)
    publisher = bus.publisher(cluster)
    await until_async(lambda: "connecting" not in publisher.problem)
    assert cause in publisher.problem
    assert auth.asked == []


@pytest.mark.parametrize(
    "answers", [[b"OK"], [b'{"tls_v1": true, "auth_required": true, "max_rdy_count": 1}', b"OK"]]
)
async def test_a_server_that_only_pretends_gets_no_secret(bus, ca, answers):
    heard = asyncio.Queue()

    async def pretend(reader, writer):
        await reader.readuntil(b"}")
        writer.write(b"".join((len(a) + 4).to_bytes(4) + bytes(4) + a for a in answers))
        heard.put_nowait(await reader.read())
        writer.close()

    async with await asyncio.start_server(pretend, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        publisher = bus.publisher(bus.cluster(port, tls=trusting(ca), auth_secret=SECRET))
        assert await heard.get() == b""
        assert not publisher.ready


@pytest.mark.parametrize(("secret", "cause"), [(None, "auth secret"), ("wrong", "E_UNAUTHORIZED")])
async def test_a_missing_or_wrong_secret_is_named(bus, launch, auth, secret, cause):
    publisher = bus.publisher(bus.cluster(launch(auth.flag).tcp_port, auth_secret=secret))
    await until_async(lambda: cause in publisher.problem)


@pytest.mark.parametrize("size", [1, 1024 * 1024])
async def test_an_unauthorised_topic_fails_alone(bus, launch, auth, size):
    nsqd = launch(auth.flag)
    publisher = await bus.ready_publisher(nsqd.tcp_port, auth_secret=SECRET)
    refusals, other = await asyncio.gather(
        publisher.publish({"ok1": [b"x"], "denied": [b"x" * size] * 4, "ok2": [b"x"]}),
        publisher.publish({"ok3": [b"x"]}),
    )
    assert ([(r.topic, r.index) for r in refusals], other) == (
        [("denied", n) for n in range(4)],
        [],
    )
    counts = {topic["topic_name"]: topic["message_count"] for topic in nsqd.stats()["topics"]}
    assert counts == {"ok1": 1, "ok2": 1, "ok3": 1}


@pytest.mark.parametrize(
    ("permissions", "settings", "verdict"),
    [
        (["subscribe", "publish"], {}, "bus       ok"),
        (["publish"], {}, "AUTH failed for SUB"),
        (["subscribe"], {}, "does not authorise publishing to 'ok.rejected'"),
        (["subscribe", "publish"], {"events_topic": "no"}, "does not authorise publishing to 'no'"),
    ],
)
async def test_check_tries_the_grants(
    launch, auth, tmp_path, capsys, permissions, settings, verdict
):
    auth.permissions = permissions
    nsqd = launch(auth.flag)
    settings = settings | {name.lower(): value for name, value in nsqd.settings.items()}
    settings |= {"sql_url": f"sqlite:///{tmp_path}/t.db", "scheduler_topic": "ok"}
    code = await run_check(lambda: Settings(nsq_auth_secret=SECRET, **settings), as_json=False)
    assert verdict in capsys.readouterr().out
    assert code == (0 if verdict.endswith("ok") else 2)
    assert not any(topic["message_count"] for topic in nsqd.stats()["topics"])


def test_the_secret_is_not_in_the_repr():
    assert SECRET not in repr(BusConfig((), auth_secret=SECRET))
