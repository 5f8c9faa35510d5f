"""Takes a request to its route: access, limits, the query string, and errors as JSON.

It speaks to tornado's HTTP server directly. `tornado.web` would add to the cost of every write.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from functools import lru_cache
from http.client import responses
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from pydantic import ValidationError
from tornado.http1connection import HTTP1Connection
from tornado.httputil import (
    HTTPHeaders,
    HTTPMessageDelegate,
    HTTPServerRequest,
    ResponseStartLine,
    format_timestamp,
)
from tornado.iostream import StreamClosedError

from ..errors import Invalid, Unavailable
from ..model.traces import read_trace
from ..validation import Input, explain
from .calls import JSON, Call, Content, Refused
from .site import Site

#: A refused body up to this size is read and dropped, since most clients read no answer until
#: they have sent it all.
DRAINED_BYTES = 64 * 1024 * 1024
#: How long a client may take over its headers, or to begin its next request.
IDLE_TIMEOUT_SECONDS = 120
BODY_TIMEOUT_SECONDS = 60

_http_date = lru_cache(maxsize=1)(format_timestamp)


class Handler(HTTPMessageDelegate):
    """One request. Its body is kept only once its sender has been let in."""

    def __init__(self, site: Site, connection: HTTP1Connection) -> None:
        self._site = site
        self._connection = connection
        self._headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        self._refusal: Refused | None = None
        self._body = bytearray()
        site.deadlines[connection] = time.monotonic() + IDLE_TIMEOUT_SECONDS

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> None:
        request = self._request = HTTPServerRequest(start_line=start_line, headers=headers)
        self._site.deadlines[self._connection] = time.monotonic() + BODY_TIMEOUT_SECONDS
        routes, self._path_id = self._site.find(request.path)
        self._route = routes.get("GET" if request.method == "HEAD" else request.method or "")
        self._headers |= self._site.access.cors_headers(request)
        declared = headers.get("Content-Length", "")
        length = int(declared[:18]) if declared.isascii() and declared.isdigit() else 0
        try:
            self._caller = self._site.access.admit(request, self._route)
            self._check_route(routes)
            self._check_body(length)
        except Refused as refusal:
            self._refusal = refusal
            if length > DRAINED_BYTES or "Expect" in headers:
                self._send(self._explain(refusal))

    def data_received(self, chunk: bytes) -> None:
        if self._refusal is None:
            try:
                self._check_body(len(self._body) + len(chunk))
                self._body += chunk
            except Refused as refusal:
                self._refusal = refusal

    def finish(self) -> None:
        self._site.deadlines.pop(self._connection, None)
        self._site.spawn(self._serve())

    async def _serve(self) -> None:
        try:
            answer = await self._answer()
            if not isinstance(answer.body, bytes):
                return await self._stream(answer, answer.body)
        except Exception as error:
            answer = self._explain(error)
        self._send(answer)

    async def _answer(self) -> Content:
        if self._refusal:
            raise self._refusal
        if self._route is None:  # OPTIONS
            return Content("", b"", 204)
        site, subject = self._site, self._read_id()
        query = self._read_query(self._route.query)
        headers, trace = self._request.headers, ""
        if "traceparent" in headers:
            trace = read_trace(headers["traceparent"], headers.get("tracestate"))
        call = Call(
            site.engine,
            site.queries,
            site.forecast,
            subject,
            query,
            bytes(self._body),
            self._caller,
            self._headers,
            trace,
        )
        answer = await self._route.serve(call)
        return answer if isinstance(answer, Content) else Content(JSON, msgspec.json.encode(answer))

    def _check_route(self, routes: Mapping[str, object]) -> None:
        if not routes:
            raise Refused(404, "", "no such route; a slash in an id is written %2F")
        if self._route is None:
            self._headers["Allow"] = ", ".join(routes)
            if self._request.method != "OPTIONS":
                raise Refused(405, "", f"this route takes {', '.join(routes)}")

    def _check_body(self, length: int) -> None:
        if not length:
            return
        limit = self._route.max_body if self._route else 0
        if length > limit:
            raise Refused(413, "", f"the body may be {limit // 2**20} MiB at most")
        if self._request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != JSON:
            raise Refused(415, "Content-Type", f"send the body as {JSON}")

    def _read_id(self) -> str:
        """`-?id=` carries the ids that clients and proxies rewrite in a path, such as `..`."""
        if self._path_id == "-" and "id" in self._request.query_arguments:
            if subject := _only_value("id", self._request.query_arguments.pop("id")):
                return subject
            raise Invalid("id", "is empty")
        try:
            return unquote_to_bytes(self._path_id.encode("latin-1")).decode()
        except UnicodeDecodeError:
            raise Invalid("", "the path is not UTF-8") from None

    def _read_query(self, model: type[Input]) -> Input:
        values = {}
        for name, given in self._request.query_arguments.items():
            if (value := _only_value(name, given)) or name not in model.model_fields:
                values[name] = value
            elif model.model_fields[name].annotation is bool:  # A bare `?dry_run`.
                raise Invalid(name, "give true or false")
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise explain(error, model) from None

    def _explain(self, error: Exception) -> Content:
        if isinstance(error, Refused):
            if error.status == 401:
                self._headers["WWW-Authenticate"] = "Bearer"
            return Content(JSON, _error(error.field, str(error)), error.status)
        if isinstance(error, Invalid):
            return Content(JSON, msgspec.json.encode({"error": error.shown()}), 400)
        if isinstance(error, Unavailable):
            self._headers["Retry-After"] = "1"
            return Content(JSON, _error("", str(error)), 503)
        self._log_fault(error)
        return Content(JSON, _error("", "an internal error; see the daemon's log"), 500)

    def _send(self, answer: Content) -> None:
        assert isinstance(answer.body, bytes)
        if answer.status != 204:
            self._headers["Content-Length"] = str(len(answer.body))
        self._begin(answer, answer.body)
        self._connection.finish()

    def _begin(self, answer: Content, chunk: bytes) -> "asyncio.Future[None]":
        request, status = self._request, answer.status
        self._site.log.debug("request", method=request.method, path=request.path, status=status)
        headers = HTTPHeaders()
        headers["Date"] = _http_date(int(time.time()))
        if answer.type:
            headers["Content-Type"] = answer.type
        for name, value in self._headers.items():
            headers[name] = value
        line = ResponseStartLine("HTTP/1.1", status, responses[status])
        chunk = b"" if request.method == "HEAD" else chunk
        return self._connection.write_headers(line, headers, chunk)

    async def _stream(self, answer: Content, chunks: AsyncGenerator[bytes, None]) -> None:
        async with aclosing(chunks):
            first = await anext(chunks)  # A failure up to here still gets its status.
            try:
                await self._begin(answer, first)
                if self._request.method != "HEAD":
                    async for chunk in chunks:
                        await self._connection.write(chunk)
                self._connection.finish()
            except StreamClosedError:
                pass
            except Exception as error:
                await self._break_off(error)

    async def _break_off(self, error: Exception) -> None:
        """Hang up before the last chunk. The line is for a client that takes no notice of that."""
        if not isinstance(error, Unavailable):
            self._log_fault(error)
        line = _error("", "the answer broke off and is not complete") + b"\n"
        with suppress(StreamClosedError):
            await self._connection.write(line)
        self._connection.close()

    def _log_fault(self, error: Exception) -> None:
        self._site.log.error(
            "unexpected error", job="HTTP", path=self._request.path, exc_info=error
        )


def _only_value(name: str, given: list[bytes]) -> str:
    if len(given) > 1:
        raise Invalid(name, "give it only once")
    try:
        return given[0].decode()
    except UnicodeDecodeError:
        raise Invalid(name, "is not UTF-8") from None


def _error(field: str, message: str) -> bytes:
    return msgspec.json.encode({"error": {"field": field, "message": message}})
