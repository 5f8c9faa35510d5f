"""One request and its answer, on a connection from aiohttp's pool and with aiohttp's parser.

It goes beneath ClientSession, which doubles the cost of a request, and which drops a whole reply
for a fault after the status line. Here the status line decides. No other file uses aiohttp's
undocumented names.
"""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from ...model.runs.run import OUTPUT_READ

#: Under the 5 s after which many servers close an idle connection.
KEEP_ALIVE_SECONDS = 4
#: After this much of a body the connection is dropped.
MOST_READ_BYTES = 1024 * 1024
#: How much of a reply is kept for finding its status line, which may follow 1xx replies.
HEAD_BYTES = 32 * 1024

_STATUS_LINE = re.compile(rb"(?m)^HTTP/1\.\d +([2-5]\d\d)\s")
_RETRY_AFTER = re.compile(rb"(?im)^retry-after:(.*)\n")
_BROKEN = (aiohttp.ClientError, HttpProcessingError, aiohttp.EofStream)
#: The runner bounds both the time of a request and how many there are.
_NO_TIMEOUT = aiohttp.ClientTimeout()

#: Of two with the same name, the later wins.
Headers = tuple[tuple[str, str], ...]


class Answer(NamedTuple):
    status: int
    retry_after: str
    #: The end of what was read of the body.
    text: str


class NoAnswer(Exception):
    """No status line came. The text names the kind of fault, and quotes nothing."""


class Request:
    """What all requests of one action share. The headers have been checked for line breaks."""

    def __init__(self, method: str, url: URL, headers: Headers, proxy: URL | None) -> None:
        self.method = method
        self.route = aiohttp.ClientRequest(
            method, url, proxy=proxy, loop=asyncio.get_running_loop()
        )
        asked_for, fields = url.raw_path_qs, self.route.headers
        for name, value in headers:
            fields[name] = value
        fields.popall("Content-Length", None)
        if proxy and url.scheme == "http":  # Else there is a tunnel, which the pool sets up.
            asked_for = str(url)
            if login := aiohttp.BasicAuth.from_url(proxy):
                fields["Proxy-Authorization"] = login.encode()
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._head = f"{method} {asked_for} HTTP/1.1\r\n{lines}"

    def encode(self, more_headers: Mapping[str, str], body: bytes) -> bytes:
        lines = "".join([f"{name}: {value}\r\n" for name, value in more_headers.items()])
        if body or self.method not in ("GET", "HEAD", "OPTIONS"):
            lines += f"Content-Length: {len(body)}\r\n"
        return f"{self._head}{lines}\r\n".encode() + body


class _Protocol(ResponseHandler):
    #: The start of the latest reply. The parser keeps nothing of one that it refuses.
    head = b""

    def data_received(self, data: bytes) -> None:
        self.head += data[: HEAD_BYTES - len(self.head)]
        super().data_received(data)


class Pool(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, **options)
        protocol: type[ResponseHandler] = _Protocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())

    async def exchange(self, request: Request, data: bytes) -> Answer:
        """Raises NoAnswer, or aiohttp's errors if there is no connection."""
        connection = await self.connect(request.route, [], _NO_TIMEOUT)
        protocol, transport = connection.protocol, connection.transport
        assert isinstance(protocol, _Protocol)
        was_idle, protocol.head, reusable = bool(protocol.head), b"", False
        try:
            if transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(
                skip_payload=request.method == "HEAD", read_until_eof=True, auto_decompress=False
            )
            transport.write(data)
            answer, reusable = await _read(protocol)
            return answer
        except (*_BROKEN, asyncio.CancelledError) as error:
            if status := _STATUS_LINE.search(protocol.head):
                wait = _RETRY_AFTER.search(protocol.head)
                return Answer(int(status[1]), wait[1].decode("latin-1") if wait else "", "")
            if isinstance(error, asyncio.CancelledError):
                raise
            # The server may have closed an idle connection just as we took it.
            if not was_idle or protocol.head or request.method in ("POST", "PATCH"):
                raise NoAnswer(type(error).__name__) from None
        finally:
            if transport and (not reusable or transport.get_write_buffer_size()):
                transport.abort()  # Closing would wait for a receiver that has stopped reading.
                connection.close()
            else:
                connection.release()
        return await self.exchange(request, data)


async def _read(protocol: _Protocol) -> tuple[Answer, bool]:
    """The answer, and whether the connection is fit for another request."""
    message, body = await protocol.read()
    while message.code < 200 and message.code != 101:
        message, body = await protocol.read()
    headers, end, size = message.headers, b"", 0
    # A body that breaks off or outlasts the timeout does not undo the status.
    with suppress(*_BROKEN, asyncio.CancelledError):
        while size < MOST_READ_BYTES and not body.at_eof() and (chunk := await body.readany()):
            size += len(chunk)
            end = (end + chunk)[-OUTPUT_READ:]
    # A body that came with a 204 would be read as the reply to the next request.
    stray = message.code == 204 and (message.chunked or headers.get("Content-Length", "0") != "0")
    answer = Answer(message.code, headers.get("Retry-After", ""), end.decode(errors="replace"))
    return answer, body.is_eof() and not stray
