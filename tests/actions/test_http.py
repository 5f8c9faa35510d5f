import itertools
import json
import socket
import ssl
import time

import pytest
from standardwebhooks import Webhook

from nsq_scheduler.model.runs.run import CUT_MARK
from tests.support.certs import Authority
from tests.support.process import free_port
from tests.support.service import now_ms
from tests.support.waiting import until

from .conftest import OLD_WEBHOOK_SECRET, WEBHOOK_SECRET
from .receiver import Gate, Receiver
from .team import NOW, QUICK, Team

ON_B = {"role": "db"}


def test_a_message_is_posted_exactly_and_signed(team, receiver):
    endpoint = receiver.endpoint((200, {}, b"thanks"))
    start = {"type": "start", "id": "signed", "schedule": NOW}
    action = endpoint.action(message="BODY", headers={"X-Shop": "7"})
    body = '{"z": 1.10, "a": "é"}'
    team.service.send(json.dumps(start | {"action": action}).replace('"BODY"', body).encode())
    [request] = endpoint.wait()
    [run] = team.finished("signed")

    assert (request.method, request.body) == ("POST", body.encode())
    assert (request.headers["Content-Type"], request.headers["X-Shop"]) == ("application/json", "7")
    for secret in (WEBHOOK_SECRET, OLD_WEBHOOK_SECRET):
        assert Webhook(secret).verify(request.body, dict(request.headers)) == json.loads(body)
    assert request.headers["webhook-id"] == run["fire_id"]
    assert (run["state"], run["output"], run["attempts"]) == ("succeeded", "thanks", 1)
    assert team.timer("signed")["state"] == "done"


def test_requests_share_a_connection_but_no_cookies(team, receiver):
    endpoint = receiver.endpoint((200, {"Set-Cookie": "session=1"}, b""), host="localhost")
    team.run(endpoint.action(node=ON_B))
    team.run(endpoint.action(node=ON_B, method="put", text="hello"))
    team.run(endpoint.action(node=ON_B, message={}, meta_path="timer"))
    get, put, post = endpoint.requests

    assert (get.method, get.body) == ("GET", b"")
    assert (put.method, put.body) == ("PUT", b"hello")
    assert put.headers["Content-Type"].startswith("text/plain")
    assert json.loads(post.body)["timer"]["fire_id"] == post.headers["webhook-id"]
    assert get.client_port == put.client_port
    assert "Cookie" not in put.headers


def test_passing_faults_are_retried_with_the_same_id(team, receiver):
    endpoint = receiver.endpoint(500, 408, (429, {"Retry-After": 1}, b""), 204)
    run = team.run(endpoint.action(retry={"delay": 50, "factor": 3}))
    waits = [b.at - a.at for a, b in itertools.pairwise(endpoint.requests)]

    assert run["state"] == "succeeded"
    assert [attempt["error"] for attempt in run["history"]] == [
        "HTTP 500",
        "HTTP 408",
        "HTTP 429",
        None,
    ]
    assert {request.headers["webhook-id"] for request in endpoint.requests} == {run["fire_id"]}
    assert all(wait > least for wait, least in zip(waits, (0.048, 0.148, 0.998), strict=True))


@pytest.mark.parametrize("status", [302, 404])
def test_other_statuses_are_final(team, receiver, status):
    elsewhere = receiver.endpoint()
    run = team.run(receiver.endpoint((status, {"Location": elsewhere.url}, b"")).action())
    assert (run["state"], run["attempts"]) == ("failed", 1)
    assert run["error"].startswith(f"HTTP {status}")
    assert not elsewhere.requests


def test_a_closed_port_is_retried(team):
    url = f"http://127.0.0.1:{free_port()}/"
    run = team.run({"type": "http", "url": url, "retry": {"delay": 0, "attempts": 10}})
    assert (run["state"], run["attempts"]) == ("failed", 10)
    assert "cannot connect" in run["error"]


def test_no_answer_in_time_fails_the_attempt(team, receiver):
    gate = Gate()
    run = team.run(receiver.endpoint(gate, 200).action(timeout=500, retry=QUICK))
    gate.set()
    assert [attempt["error"] for attempt in run["history"]] == ["timed out after 500ms", None]


def test_an_endless_or_dripping_body_costs_little_and_keeps_its_status(team, receiver):
    def drip():
        while True:
            yield b"."
            time.sleep(0.05)

    before = [daemon.rss(peak=True) for daemon in team.daemons]
    endless = team.run(receiver.endpoint((200, {}, itertools.repeat(b"x" * 65536))).action())
    slow = team.run(receiver.endpoint((200, {}, drip())).action(timeout=700))
    broken = team.run(receiver.endpoint((200, {"Content-Length": 99}, iter([b"half"]))).action())

    assert (endless["state"], endless["output"]) == ("succeeded", CUT_MARK + "x" * 4096)
    assert (slow["state"], set(slow["output"])) == ("succeeded", {"."})
    assert broken["state"] == "succeeded"
    assert all(d.rss(peak=True) - b < 20e6 for d, b in zip(team.daemons, before, strict=True))


def test_secrets_reach_the_receiver_and_nothing_else(team, receiver):
    endpoint = receiver.endpoint(lambda request: (403, {}, request.headers.as_bytes()))
    url = endpoint.url.replace("//", "//me:pass%40word@") + "?key=query-secret"
    rejected = team.service.tap(f"{team.service.topic}.rejected")
    team.refusal(endpoint.action(url=url, headers={"X-Key": "header-secret"}, retyr={}))
    run = team.run(endpoint.action(url=url, headers={"X-Key": "header-secret"}))
    [request] = endpoint.requests
    assert request.headers["X-Key"] == "header-secret"
    assert request.headers["Authorization"] == "Basic bWU6cGFzc0B3b3Jk"

    def announced(tap, word):
        return [b.decode() for b in tap.bodies if run["timer_id"].encode() in b and word in b]

    seen = [
        *until(lambda: announced(team.failed, b"403")),
        *until(lambda: announced(team.events, b"403")),
        *until(lambda: [body.decode() for body in rejected.bodies if b"retyr" in body]),
        *(daemon.log for daemon in team.daemons),
        json.dumps([run | {"output": "", "history": []}, team.timer(run["timer_id"])]),
    ]
    for secret in ("-secret", "pass%40word", "pass@word", "bWU6cGFzc0B3b3Jk", WEBHOOK_SECRET):
        assert not any(secret in text for text in seen)


def test_the_guard_judges_what_a_name_resolves_to(mysql_service, receiver):
    """The timer is stored by a node that allows the name, so only the dialling can refuse it."""
    endpoint = receiver.endpoint(host="localhost")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        through = {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        lenient = mysql_service.daemon(HTTP_ALLOW="localhost", **through)
        team = Team(mysql_service, lenient)
        assert team.run(endpoint.action())["state"] == "succeeded"
    assert "HTTP_ALLOW" in team.refusal(receiver.endpoint().action())["message"]
    stored = team.start(endpoint.action(), paused=True)
    lenient.stop()

    team.daemons.append(mysql_service.daemon())
    team.command("resume", stored)
    [run] = team.finished(stored)
    assert (run["state"], run["attempts"]) == ("failed", 1)
    assert "HTTP_ALLOW" in run["error"]
    assert len(endpoint.requests) == 1


def test_a_hanging_host_holds_up_nothing_else(team, receiver):
    service, endpoint = team.service, receiver.endpoint()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        action = {"type": "http", "url": f"http://127.0.0.1:{silent.getsockname()[1]}/"}
        start = {"type": "start", "schedule": NOW, "action": action | {"timeout": "1h"}}
        service.send(*[start | {"id": f"hung-{n}", "tags": ["hung"]} for n in range(5000)])
        service.fired_by(now_ms())

        # The hung runs are ahead in line and take an hour each, so waiting for any would show.
        assert team.run(endpoint.action())["state"] == "succeeded"
        service.send(service.start("beside-the-hung", NOW))
        until(lambda: "beside-the-hung" in [fire["id"] for fire in service.fires()])
        running = team.get("/api/runs?state=running&limit=500")["runs"]
        assert 0 < sum(run["timer_id"].startswith("hung-") for run in running) <= 2 * 64
        assert service.statuses({"type": "cancel", "tag": "hung"}) == ["applied"]
    until(lambda: team.states("hung-4999") == ["cancelled"], 60)


def test_each_of_many_targets_is_found(team, receiver):
    """More lines wait for a role that no node has than one page of turns holds."""
    start = {"type": "start", "schedule": NOW, "tags": ["parked"]}
    call = {"type": "call", "name": "plain"}
    team.service.ask(*[start | {"action": call | {"node": {"role": f"r{n}"}}} for n in range(250)])
    team.service.fired_by(now_ms())
    assert team.run(receiver.endpoint().action())["state"] == "succeeded"
    team.service.ask({"type": "cancel", "tag": "parked"})
    until(lambda: not team.get("/api/runs?state=waiting")["runs"], 30)


def test_https_directly_and_through_a_proxy(mysql_service, tmp_path):
    authority, tls = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.server(names=["partner.test"]))
    with Receiver(tls) as partner, Receiver() as proxy:
        endpoint, proxy.tunnels_to = partner.endpoint((200, {}, b"thanks")), partner.server_address
        daemon = mysql_service.daemon(
            SSL_CERT_FILE=authority.cert,
            HTTP_ALLOW="127.0.0.1",
            WEBHOOK_PROXY=f"http://127.0.0.1:{proxy.server_port}",
        )
        url = endpoint.url.replace("http:", "https:")
        for each in (url, url.replace("127.0.0.1", "partner.test")) * 2:
            run = Team(mysql_service, daemon).run(endpoint.action(url=each, text="hello"))
            assert (run["output"], run["attempts"]) == ("thanks", 1)
    assert [request.body for request in endpoint.requests] == [b"hello"] * 4
