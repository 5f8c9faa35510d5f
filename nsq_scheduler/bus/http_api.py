"""GET requests to nsqd and nsqlookupd, over connections that stay open."""

import asyncio
import errno
import ssl
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
import msgspec
from yarl import URL

from ..errors import Unavailable
from .connection import describe

TIMEOUT_SECONDS = 2.5


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Closed(Unavailable):
    """The host answered, but refused the connection or closed it."""


class _TlsRequired(msgspec.Struct):
    https_port: int


class HttpApi:
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._session: aiohttp.ClientSession | None = None
        #: Where an nsqd with --tls-required has sent us.
        self._secure: dict[str, str] = {}

    async def get(self, base: str, path: str, timeout: float = TIMEOUT_SECONDS) -> Answer:
        """`base` is a URL without a final slash. Raises Unavailable."""
        try:
            async with asyncio.timeout(timeout):
                answer = await self._get(self._secure.get(base, base) + path)
                if answer.status == 403 and b"TLS_REQUIRED" in answer.body:
                    port = msgspec.json.decode(answer.body, type=_TlsRequired).https_port
                    self._secure[base] = str(URL(base).with_scheme("https").with_port(port))
                    answer = await self._get(self._secure[base] + path)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self._secure.pop(base, None)  # It may come back on another port.
            raise (Closed if _is_closed(error) else Unavailable)(_describe(error)) from None
        return answer

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _get(self, url: str) -> Answer:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        async with self._session.get(url, allow_redirects=False) as response:
            return Answer(response.status, response.headers, await response.read())


def _is_closed(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientConnectorError):
        return error.errno == errno.ECONNREFUSED
    # A proxy in front of a stopped nsqd accepts the connection, and then closes it.
    return isinstance(error, aiohttp.ClientConnectionError)


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer is not HTTP; is this the right port?"
    return describe(getattr(error, "os_error", error))
