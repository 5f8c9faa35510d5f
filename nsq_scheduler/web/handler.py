"""Takes a request to its route: access, limits, the query string, and errors as JSON."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from types import TracebackType
from typing import Any

import msgspec
import structlog
from pydantic import ValidationError
from tornado.http1connection import HTTP1Connection
from tornado.iostream import StreamClosedError
from tornado.web import HTTPError, RequestHandler, stream_request_body

from ..engine.engine import Engine
from ..engine.queries import Queries
from ..errors import Invalid, Unavailable
from ..validation import Input, explain
from .access import check_access, cors_headers
from .calls import JSON, Call, Content, Refused, Route

log = structlog.get_logger()

#: A refused body up to this size is read and dropped, since most clients read no answer until
#: they have sent it all.
DRAINED = 64 * 1024 * 1024


@stream_request_body  # So that a body is kept only once its sender has been let in.
class Handler(RequestHandler):
    def initialize(self, engine: Engine, queries: Queries, routes: Mapping[str, Route]) -> None:
        self._engine = engine
        self._queries = queries
        self._routes = routes
        self._refusal: Refused | None = None
        self._body = bytearray()

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        request, settings = self.request, self._engine.context.settings
        self._route = self._routes.get("GET" if request.method == "HEAD" else request.method or "")
        self._set_headers(cors_headers(settings, request))
        declared = request.headers.get("Content-Length", "")
        length = int(declared[:18]) if declared.isascii() and declared.isdigit() else 0
        try:
            public = request.method == "OPTIONS" or bool(self._route and self._route.public)
            check_access(settings, request, public)
            self._check_route()
            self._check_body(length)
        except Refused as refusal:
            self._refusal = refusal
            if length > DRAINED or "Expect" in request.headers:
                self._refuse(refusal.status, refusal.field, str(refusal))

    def data_received(self, chunk: bytes) -> None:
        if self._refusal is None:
            try:
                self._check_body(len(self._body) + len(chunk))
                self._body += chunk
            except Refused as refusal:
                self._refusal = refusal

    async def _serve(self, *path: str) -> None:
        try:
            if self._refusal:
                raise self._refusal
            if self._route is None:  # OPTIONS
                self.set_status(204)
                return
            query = self._read_query(self._route.query)
            call = Call(self._engine, self._queries, "".join(path), query, bytes(self._body))
            try:
                answer = await self._route.serve(call)
            finally:
                self._set_headers(call.headers)
            if not isinstance(answer, Content):
                answer = Content(JSON, msgspec.json.encode(answer))
            self.set_status(answer.status)
            self.set_header("Content-Type", answer.type)
            if isinstance(answer.body, bytes):
                self.write(answer.body)
            elif self.request.method != "HEAD":
                await self._stream(answer.body)
        except Refused as refusal:
            self._refuse(refusal.status, refusal.field, str(refusal))
        except Invalid as error:
            self._refuse(400, error.field, error.message)
        except Unavailable as error:
            self.set_header("Retry-After", "1")
            self._refuse(503, "", str(error))

    get = head = post = put = patch = delete = options = _serve

    def write_error(self, status_code: int, **_: Any) -> None:
        causes = {400: "the path is not UTF-8", 405: "this method is not supported"}
        if status_code == 405:
            self._set_allow()
        message = causes.get(status_code, "an internal error; see the daemon's log")
        self._refuse(status_code, "", message)

    def log_exception(
        self,
        typ: type[BaseException] | None,
        value: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        # Not tornado's line, which would print the request.
        if not isinstance(value, HTTPError):
            log.error("unexpected error", job="HTTP", path=self.request.path, exc_info=value)

    def _check_route(self) -> None:
        if not self._routes:
            raise Refused(404, "", "no such route; a slash in an id is written %2F")
        if self._route is None:
            self._set_allow()
            if self.request.method != "OPTIONS":
                raise Refused(405, "", f"this route takes {', '.join(self._routes)}")

    def _check_body(self, length: int) -> None:
        if not length:
            return
        limit = self._route.max_body if self._route else 0
        if length > limit:
            raise Refused(413, "", f"the body may be {limit // 2**20} MiB at most")
        if self.request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != JSON:
            raise Refused(415, "Content-Type", f"send the body as {JSON}")

    def _read_query(self, model: type[Input]) -> Input:
        # Not `get_argument`, which strips and replaces characters that an id may hold.
        values = {}
        for name, given in self.request.query_arguments.items():
            if len(given) > 1:
                raise Invalid(name, "give it only once")
            try:
                if given[0] or model.model_fields.get(name) is None:
                    values[name] = given[0].decode()
                elif model.model_fields[name].annotation is bool:  # A bare `?dry_run`.
                    raise Invalid(name, "give true or false")
            except UnicodeDecodeError:
                raise Invalid(name, "is not UTF-8") from None
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise explain(error, model) from None

    async def _stream(self, chunks: AsyncGenerator[bytes, None]) -> None:
        async with aclosing(chunks):
            self.write(await anext(chunks))  # A failure up to here still gets its status.
            try:
                await self.flush()
                async for chunk in chunks:
                    self.write(chunk)
                    await self.flush()
            except StreamClosedError:
                pass
            except Exception as error:
                await self._break_off(error)

    async def _break_off(self, error: Exception) -> None:
        """Hang up before the last chunk. The line is for a client that takes no notice of that."""
        if not isinstance(error, Unavailable):
            self.log_exception(None, error, None)
        self.write(_error("", "the export broke off and is not complete") + b"\n")
        connection = self.request.connection
        assert isinstance(connection, HTTP1Connection)
        await self.flush()
        connection.stream.close()

    def _refuse(self, status: int, field: str, message: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", JSON)
        if status == 401:
            self.set_header("WWW-Authenticate", "Bearer")
        self.finish(_error(field, message))

    def _set_allow(self) -> None:
        self.set_header("Allow", ", ".join(self._routes))

    def _set_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            self.set_header(name, value)


def _error(field: str, message: str) -> bytes:
    return msgspec.json.encode({"error": {"field": field, "message": message}})
