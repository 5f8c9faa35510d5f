"""Who may call, and what a request may cost."""

import asyncio
import json

import pytest

from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.web.api import ROUTES

ELSEWHERE = "https://elsewhere.example"


async def status_line(api, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", api.url.rpartition(":")[2])
    writer.write(request)
    line = await reader.readline()
    writer.close()
    return line.decode()


async def test_a_token_guards_all_but_the_probes_and_the_page(start_api):
    api = await start_api(api_token="s3cret")
    for route in ROUTES:
        path = route.path.replace("{id}", "1")
        for headers in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}):
            answer = await api(route.method, path, **headers)
            assert answer.status == (200 if path in ("/ping", "/ready") else 401), path
    assert (await api("GET", "/openapi.json")).headers["WWW-Authenticate"] == "Bearer"
    assert (await api("GET", "/")).status == 200
    answer = await api("GET", "/info", Authorization="bearer s3cret", Host="timers.example")
    assert answer.status == 200


async def test_each_level_of_access_allows_what_it_should(start_api):
    levels = ["read", "write", "admin"]
    tokens = {f"{level}-user": {"token": f"t-{level}", "access": level} for level in levels}
    api = await start_api(api_tokens=json.dumps(tokens))
    for level in levels:
        bearer = {"Authorization": f"Bearer t-{level}"}
        info = await api("GET", "/info", **bearer)
        assert info.json["token"] == {"name": f"{level}-user", "access": level}
        for route in ROUTES:
            reads = route.method == "GET" or route.path == "/api/preview"
            needed = "admin" if route.path == "/api/export" else "read" if reads else "write"
            answer = await api(route.method, route.path.replace("{id}", "1"), **bearer)
            assert (answer.status == 403) == (levels.index(level) < levels.index(needed)), route


async def test_without_a_token_only_loopback_names_are_answered(api):
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:9937", "[::1]:9937"):
        assert (await api("GET", "/api/timers", Host=host)).status == 200
    for host in ("elsewhere.example", "localhost.elsewhere.example", "127.0.0.1.example:9937"):
        for path in ("/api/timers", "/"):
            assert (await api("GET", path, Host=host)).fault == (403, "Host")


async def test_without_a_token_other_origins_cannot_write_or_read(api):
    for headers in (
        {"Origin": ELSEWHERE},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "same-site"},
    ):
        answer = await api("PUT", "/api/timers/a", api.definition(), **headers)
        assert answer.fault == (403, "Origin")
    for method in ("GET", "OPTIONS"):
        answer = await api(method, "/api/timers", Origin=ELSEWHERE)
        assert not any(name.startswith("Access-Control") for name in answer.headers)
    assert (await api.get("/api/timers"))["timers"] == []

    through_a_proxy = {"Origin": "https://tools.example", "Sec_Fetch_Site": "same-origin"}
    for headers in ({"Origin": api.url}, through_a_proxy):
        assert (await api("PUT", "/api/timers/a", api.definition(), **headers)).status == 200


@pytest.mark.parametrize(
    ("setting", "allowed"),
    [("*", "*"), (f"https://a.example, {ELSEWHERE}/", ELSEWHERE), (["https://a.example"], None)],
)
async def test_with_a_token_cors_follows_the_setting(start_api, setting, allowed):
    api = await start_api(wait=False, api_token="t", cors_origin=setting)
    for method, status in (("OPTIONS", 204), ("PUT", 401)):
        answer = await api(method, "/api/timers/a", Origin=ELSEWHERE)
        assert answer.status == status
        assert answer.headers.get("Access-Control-Allow-Origin") == allowed


async def test_a_body_past_the_limit_is_refused_however_it_comes(api):
    head = b"PUT /api/timers/a HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    assert "413" in await status_line(api, head + b"Content-Length: 9000000000\r\n\r\n")
    chunks = b"80000\r\n%b\r\n" % (b" " * 0x80000) * 3
    request = head + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\n\r\n"
    assert "413" in await status_line(api, request)


@pytest.mark.parametrize(("limit", "rest"), [("IDLE", b""), ("BODY", b"\r\n{")])
async def test_a_request_that_never_ends_is_hung_up_on(start_api, monkeypatch, limit, rest):
    monkeypatch.setattr("nsq_scheduler.web.server.CLOSE_OVERDUE_EVERY_MS", 10)
    api = await start_api()
    monkeypatch.setattr(f"nsq_scheduler.web.handler.{limit}_TIMEOUT_SECONDS", 0.05)
    request = b"PUT /api/timers/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n" + rest
    assert await asyncio.wait_for(status_line(api, request), 10) == ""


async def test_only_the_files_of_the_page_are_served(api):
    script = await api("GET", "/ui/app.js")
    assert script.headers["Content-Type"].startswith("text/javascript")
    assert "default-src 'none'" in (await api("GET", "/")).headers["Content-Security-Policy"]
    for path in ("/ui/../server.py", "/ui/..%2Fserver.py", "/ui/"):
        assert (await api("GET", path)).status == 404


async def test_a_port_in_use_is_a_wrong_setting(api, start_api):
    with pytest.raises(Misconfigured, match=r"PORT.*in use"):
        await start_api(port=int(api.url.rpartition(":")[2]))
