"""Reads a receiver's answer. Its status line decides, whatever is wrong with the rest.

aiohttp drops a whole reply that it cannot parse, and offers no way to see the bytes. So this file
uses one private name, the connector's `_factory`.
"""

import asyncio
import re
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from ...model.run import OUTPUT_KEPT

#: After this much of a body the connection is dropped.
MOST_READ_BYTES = 1024 * 1024
#: How much of a reply is kept for finding its status line, which may follow 1xx replies.
HEAD_BYTES = 32 * 1024
#: No receiver can put a run off for longer.
LONGEST_RETRY_AFTER_SECONDS = 86_400

_STATUS_LINE = re.compile(rb"(?m)^HTTP/1\.\d +([2-5]\d\d)\s")
_RETRY_AFTER = re.compile(rb"(?im)^retry-after:(.*)\n")


class Answer(NamedTuple):
    status: int
    retry_after: str
    #: The end of what was read of the body.
    text: str


class OnlyStatus(Exception):
    """The reply had a status line, but what followed was malformed or never came."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class _Protocol(ResponseHandler):
    head = b""

    def set_response_params(self, **params: Any) -> None:
        self.head = b""
        super().set_response_params(**params)

    def data_received(self, data: bytes) -> None:
        self.head += data[: HEAD_BYTES - len(self.head)]
        super().data_received(data)


class Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        protocol: type[ResponseHandler] = _Protocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())


class Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        assert isinstance(protocol, _Protocol)
        try:
            await super().start(connection)
        except (aiohttp.ClientError, asyncio.CancelledError):
            status = _STATUS_LINE.search(protocol.head)
            if status is None or self.method == "CONNECT":
                raise
            wait = _RETRY_AFTER.search(protocol.head)
            answer = Answer(int(status[1]), wait[1].decode("latin-1") if wait else "", "")
            raise OnlyStatus(answer) from None
        if self.status == 204 and (
            self.headers.get("Content-Length", "0") != "0" or "Transfer-Encoding" in self.headers
        ):
            protocol.close()  # Or its body would be read as the reply to the next request.
        return self


async def read_answer(response: aiohttp.ClientResponse) -> Answer:
    end, size = b"", 0
    # A body that breaks off or outlasts the timeout does not undo the status.
    with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, asyncio.CancelledError):
        while size < MOST_READ_BYTES and (chunk := await response.content.readany()):
            size += len(chunk)
            end = (end + chunk)[-OUTPUT_KEPT:]
    text = end.decode(errors="replace")
    return Answer(response.status, response.headers.get("Retry-After", ""), text)


def retry_after(header: str, now: int) -> int:
    """The wait in ms that a Retry-After header asks for, as seconds or as a date. Else 0."""
    seconds = 0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header) if header else None
        seconds = mktime_tz(date) - now if date else int(header or 0)
    return 1000 * min(max(seconds, 0), LONGEST_RETRY_AFTER_SECONDS)
