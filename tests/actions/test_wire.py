"""The bytes that the `http` action sends, and what it makes of those that come back."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest

from nsq_scheduler.actions.http import Http
from nsq_scheduler.model.action import Failure
from nsq_scheduler.model.fire import Fire
from nsq_scheduler.settings import Settings
from tests.support.certs import Authority

FIRE = Fire("a", 0, 0, 0, 1, True, b"")
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@asynccontextmanager
async def server(reply=OK, tls=None):
    """Yields its URL and the heads of the requests that it has answered with `reply`."""
    heads = []

    async def answer(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(reply)
        writer.close()

    listening = await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls)
    yield f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}", heads
    listening.close()


async def call(url, times=1, **settings):
    async with Http.resources(Settings(**{"http_allow": "127.0.0.1"} | settings)) as client:
        for _ in range(times):
            async with asyncio.timeout(20):
                await Http(type="http", url=url).run(FIRE, client)


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nX: %b\r\nContent-Length: 0\r\n\r\n" % (b"x" * 8200),
        b"HTTP/1.1 200 OK\r\n%bContent-Length: 0\r\n\r\n" % (b"X: x\r\n" * 130),
        b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokay then",
        b"HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nno chunk\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 201\nbad header\n\n",
    ],
    ids=range(7),
)
async def test_a_2xx_status_line_is_success(reply):
    async with server(reply) as (url, heads):
        await call(url, times=2)
    assert len(heads) == 2


async def test_another_status_line_keeps_its_meaning_too():
    reply = b"HTTP/1.1 429 Slow\r\nRetry-After: 7\r\nbad header\r\n\r\n"
    async with server(reply) as (url, _):
        with pytest.raises(Failure, match="HTTP 429") as raised:
            await call(url)
    assert raised.value.retry_after == 7000
    async with server(b"220 mail.test ready\r\n\r\n") as (url, _):
        with pytest.raises(Failure, match="no valid response"):
            await call(url)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        *[(same, same) for same in ("/a%2Fb/../c//%7e?sig=ab%2Fcd+e&x[]=%3d|&&", "/100%", "/a?")],
        ("?a=1#part", "/?a=1"),
        ("/a b/é?q=é", "/a%20b/%C3%A9?q=%C3%A9"),
    ],
)
async def test_the_path_and_query_arrive_as_given(given, sent):
    async with server() as (url, heads):
        await call(url + given)
    assert heads[0].startswith(f"GET {sent} HTTP/1.1\r\n")


async def test_headers_replace_the_usual_ones_and_a_post_states_its_length():
    async with server() as (url, heads), Http.resources(Settings(http_allow="127.0.0.1")) as client:
        headers = {"user-agent": "shop", "HOST": "shop.test", "X-Name": "é"}
        await Http(type="http", url=url, method="POST", headers=headers).run(FIRE, client)
    lines = heads[0].lower().split("\r\n")
    assert {"user-agent: shop", "host: shop.test", "x-name: é", "content-length: 0"} <= set(lines)
    assert len(lines) - 1 == len({line.partition(":")[0] for line in lines})


async def test_a_certificate_that_is_not_trusted_is_refused(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Authority(tmp_path).server())
    async with server(tls=tls) as (url, heads):
        with pytest.raises(Failure, match="certificate"):
            await call(url.replace("http", "https"))
    assert not heads


async def test_a_proxy_gets_all_but_the_listed_hosts_and_those_refused():
    async with server() as (proxy, proxied), server() as (url, direct):
        through = {"webhook_proxy": proxy.replace("//", "//me:pass@")}
        await call("http://partner.test/a?sig=a%2Fb", **through)
        await call(url, **through)
        with pytest.raises(Failure, match="HTTP_ALLOW"):
            await call(url, http_allow="", **through)
    [head] = proxied
    assert head.startswith("GET http://partner.test/a?sig=a%2Fb HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic bWU6cGFzcw==" in head
    assert len(direct) == 1


async def test_a_tunnel_that_the_proxy_refuses_is_a_passing_failure():
    async with server(OK.replace(b"200 OK", b"403 No")) as (proxy, heads):
        with pytest.raises(Failure, match="the proxy answered HTTP 403") as raised:
            await call("https://partner.test/", webhook_proxy=proxy)
    assert heads[0].startswith("CONNECT partner.test:443 ")
    assert not raised.value.final
