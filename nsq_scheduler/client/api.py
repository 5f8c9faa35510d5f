"""Blocking calls to the HTTP API. The command line uses it too, so it imports little."""

import select
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Raw, Struct

from ..errors import Misconfigured, SchedulerError, Unavailable
from .encoding import array, given
from .replies import Fault, Timer

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:9937"
#: Well under the 16 MiB that the API takes, so that no request holds the daemon for long.
REQUEST_BYTES = 4 * 1024 * 1024
PAGE = 500

_CONNECTIONS: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}


class NotFound(SchedulerError):
    """The daemon knows no such timer."""


class _Refusal(Struct):
    error: Fault


class Listing(NamedTuple, Generic[T]):
    """A list that the API gives page by page, under the last word of its path."""

    path: str
    shape: type[T]
    query: Mapping[str, Any]

    def decode(self, texts: Iterable[Raw]) -> list[T]:
        return [msgspec.json.decode(text, type=self.shape) for text in texts]


def timer_listing(page_size: int = PAGE, **filters: Any) -> Listing[Timer]:
    return Listing("/api/timers", Timer, filters | {"limit": min(page_size, PAGE)})


@cache
def _page_shape(name: str) -> Any:
    fields: list[Any] = [("items", list[Raw]), ("cursor", str | None)]
    return msgspec.defstruct("Page", fields, rename={"items": name})


def timer_path(timer_id: str | int) -> str:
    return f"/api/timers/{quote(str(timer_id), safe='', errors='surrogateescape')}"


class Api:
    """Safe to share between threads. Raises Invalid, NotFound, Misconfigured and Unavailable."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            self._address = (parts.hostname or "", parts.port)
            self._kind = _CONNECTIONS[parts.scheme]
            self._kind(*self._address)
            if not parts.hostname or parts.username or not parts.path.isascii():
                raise ValueError
        except (ValueError, KeyError, HTTPException):
            raise Misconfigured(f"SCHEDULER_URL: expected a URL such as {DEFAULT_URL}") from None
        self._prefix = parts.path.rstrip("/")
        self.url = f"{parts.scheme}://{parts.netloc}{self._prefix}"
        self._headers = {"Content-Type": "application/json"}
        if token := (token or "").strip():
            if not token.isprintable():
                raise Misconfigured("API_TOKEN: has a control character")
            # http.client sends Latin-1, and the daemon compares the token's UTF-8.
            self._headers["Authorization"] = f"Bearer {token.encode().decode('latin-1')}"
        self._timeout = timeout
        self._idle: deque[HTTPConnection] = deque()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def get(self, path: str, shape: type[T], **query: Any) -> T:
        with self._open("GET", path, **query) as response:
            return msgspec.json.decode(response.read(), type=shape)

    def post(self, path: str, body: bytes | None, shape: type[T], **query: Any) -> T:
        with self._open("POST", path, body, **query) as response:
            return msgspec.json.decode(response.read(), type=shape)

    def commands(self, texts: list[bytes], shape: type[T], **query: Any) -> list[T]:
        """The replies, as `Reply` or `Raw`."""
        with self._open("POST", "/api/commands", array(texts), **query) as response:
            return msgspec.json.decode(response.read(), type=list[shape])  # type: ignore[valid-type]

    def has_tag(self, tag: str) -> bool:
        """Whether any timer that the store remembers has it."""
        return any(self.items(timer_listing(1, tag=tag)))

    def page(
        self, listing: Listing[Any], cursor: str | None = None
    ) -> tuple[list[Raw], str | None]:
        """The items and the next cursor. A page may be short, or empty, though more follow."""
        shape = _page_shape(listing.path.rpartition("/")[2])
        page = self.get(listing.path, shape, cursor=cursor, **listing.query)
        return page.items, page.cursor

    def items(self, listing: Listing[Any]) -> Iterator[Raw]:
        cursor = None
        while True:
            items, cursor = self.page(listing, cursor)
            yield from items
            if cursor is None:
                return

    def export(self, **filters: Any) -> Generator[bytes, None, None]:
        with self._open("GET", "/api/export", **filters) as response:
            while chunk := response.read(256 * 1024):
                yield chunk
            if response.length:  # http.client notices only a chunked answer that breaks off.
                raise IncompleteRead(b"")

    @contextmanager
    def _open(
        self, method: str, path: str, body: bytes | None = None, **query: Any
    ) -> Iterator[HTTPResponse]:
        """A successful response, to be read to its end."""
        if query := given(**query):
            path += f"?{urlencode(query, errors='surrogateescape')}"
        connection = self._connection()
        try:
            connection.request(method, self._prefix + path, body, self._headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise self._error(response)
            yield response
        except BaseException as error:
            connection.close()
            if isinstance(error, msgspec.DecodeError):
                raise Unavailable(f"{self.url} does not answer as the scheduler does") from error
            if isinstance(error, IncompleteRead):
                raise Unavailable(f"the answer from {self.url} broke off") from error
            if isinstance(error, OSError | HTTPException | UnicodeError):
                cause = getattr(error, "strerror", None) or error
                raise Unavailable(f"no answer from the scheduler at {self.url}: {cause}") from error
            raise
        self._idle.append(connection)

    def _connection(self) -> HTTPConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._kind(*self._address, timeout=self._timeout)
        if connection.sock:
            # Sending again after a failure could trigger twice, so look for a hang-up first.
            hang_up = select.poll()
            hang_up.register(connection.sock, select.POLLIN)
            if hang_up.poll(0):
                connection.close()
        return connection

    def _error(self, response: HTTPResponse) -> SchedulerError:
        with suppress(msgspec.DecodeError):
            fault = msgspec.json.decode(response.read(65536), type=_Refusal).error
            match response.status:
                case 401 if fault.field == "Authorization" and "Authorization" not in self._headers:
                    return Misconfigured(f"API_TOKEN: not set, and {self.url} needs a token")
                case 401 | 403 if fault.field == "Authorization":
                    return Misconfigured(f"API_TOKEN: {fault.message}")
                case 404:
                    return NotFound(fault.message)
                case status:
                    return Unavailable(fault.message) if status >= 500 else fault.as_error()
        return Unavailable(f"{self.url} answered {response.status} {response.reason}")
