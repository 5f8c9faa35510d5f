"""What a usable URL and usable headers are. Both may hold secrets, so no error quotes a value."""

import re
import socket
from functools import lru_cache
from ipaddress import IPv6Address
from string import punctuation
from typing import Annotated
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, StrictStr
from yarl import URL

from ...errors import Invalid
from ...model.action import Text
from .guard import HOST_NAME

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UP_TO_PATH = re.compile(r"[^/]*//[^/?#]*")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,200}")
_OUR_HEADERS = frozenset(
    {"content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature"}
)


def origin_of(url: str) -> URL:
    """The scheme, host and port. Many URLs share them, so they are worked out once."""
    return _origin(_up_to_path(url))


def _up_to_path(url: str) -> str:
    found = _UP_TO_PATH.match(url)
    assert found
    return found[0]


@lru_cache(maxsize=1024)
def _origin(start: str) -> URL:
    return URL(start).origin()


def address_of(url: str) -> URL:
    """What is dialled and asked for: the path and query as written, and no user or password."""
    parts = urlsplit(url)
    has_query = "?" in url.partition("#")[0]
    asked_for = (parts.path or "/") + (f"?{parts.query}" if has_query else "")
    # Only what cannot stand in a request line is escaped: spaces, and all beyond ASCII.
    return origin_of(url).with_path(quote(asked_for, safe=punctuation), encoded=True)


def _check_url(text: str) -> str:
    text = text.strip()
    if _CONTROL.search(text) or "\t" in text:
        raise ValueError("has a line break or another control character")
    if not text.lower().startswith(("http://", "https://")):
        raise ValueError("should begin with http:// or https://")
    _check_origin(_up_to_path(text))
    return text


@lru_cache(maxsize=1024)
def _check_origin(start: str) -> None:
    try:
        url = _origin(start)
        host = url.raw_host or ""
        usable = url.port != 0 and (IPv6Address(host) if ":" in host else HOST_NAME.fullmatch(host))
    except ValueError:
        usable = False
    if not usable or len(host) > 253:
        raise ValueError("has no usable host and port; in a password, percent-encode / ? # [ and ]")
    if ":" not in host:
        _check_if_numeric(host)


def _check_if_numeric(host: str) -> None:
    """The resolver reads `127.1`, `0x7f000001` and `010.0.0.1` in ways that people do not."""
    try:
        plain = socket.inet_ntoa(socket.inet_aton(host)) == host
    except OSError:
        plain = not host.rstrip(".").rpartition(".")[2].isdigit()
    if not plain:
        raise ValueError("write an IPv4 address as four numbers up to 255, without leading zeros")


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    seen = set()
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name is letters, digits and hyphens: no space or colon")
        if _CONTROL.search(value):
            raise Invalid(name, "has a line break or another control character")
        if name.lower() in _OUR_HEADERS:
            raise Invalid(name, "the scheduler sets this header")
        if name.lower() in seen:
            raise Invalid(name, "is given twice")
        seen.add(name.lower())
    return {name: value.strip(" \t") for name, value in headers.items()}


Url = Annotated[StrictStr, Field(max_length=8192), AfterValidator(_check_url)]
Headers = Annotated[dict[str, Text], Field(max_length=100), AfterValidator(_check_headers)]
