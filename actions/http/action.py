"""Calls a URL."""

import time
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StrictStr, model_validator
from yarl import URL

from ...errors import Invalid
from ...model.action import PATH_KEPT, Action, Failure, MetaPath, Timeout, Work
from ...model.fire import Fire, check_meta_path
from ...model.masks import (
    MASK,
    has_masked_path,
    kept,
    mask_url,
    refuse_partly_masked,
    secrets_in_url,
    unmask_url,
)
from ...settings import Settings
from ...validation import kept_property
from .client import Client, retry_after
from .fields import Headers, Url, address_of, origin_of
from .guard import REFUSED, guard_for

_CONTENT_TYPES = {"message": "application/json", "text": "text/plain; charset=utf-8"}

Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda word: word.strip().upper() if isinstance(word, str) else word),
]


class Http(Work):
    """Calls `url`: a POST of `message` (JSON) or `text`, else a GET. A 2xx status succeeds."""

    default_patience_ms = 3 * 86_400_000

    type: Literal["http"]
    url: Url
    method: Method | None = None
    headers: Headers = Field(default={})
    message: Any = None
    text: StrictStr | None = None
    meta_path: MetaPath | None = None
    timeout: Timeout = 30_000

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if self._login and "authorization" in map(str.lower, self.headers):
            raise Invalid("url", "give a user in the URL or an Authorization header, not both")
        return self

    def check(self, payload: bytes, settings: Settings) -> None:
        if not guard_for(settings.http_allow).may_name(origin_of(self.url).raw_host or ""):
            raise Invalid("url", REFUSED)
        if self._holds_the_mask:
            refuse_partly_masked(self._secrets)
        if self.meta_path:
            check_meta_path(self.meta_path, self.payload_field, payload)

    def masks(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"url": mask_url(self.url)}
        if self.headers:
            fields["headers"] = dict.fromkeys(self.headers, MASK)
        return fields

    @kept_property
    def has_masks(self) -> bool:
        return self._holds_the_mask and (
            has_masked_path(self.url) or any(value == MASK for _, value in self._secrets)
        )

    def unmask(self, stored: Action | None) -> dict[str, Any]:
        old = stored if isinstance(stored, Http) else None
        if old and old._address.raw_host != self._address.raw_host:
            # Or anyone who may send a modify could have the secrets sent to a host of their own.
            raise Invalid("url", f"names another host, so give each secret in place of {MASK}")
        old_headers = {name.lower(): value for name, value in old.headers.items()} if old else {}
        fields: dict[str, Any] = {}
        if self.headers:
            fields["headers"] = {
                name: kept(f"headers.{name}", old_headers.get(name.lower()))
                if value == MASK
                else value
                for name, value in self.headers.items()
            }
        return fields | {"url": unmask_url(self.url, old.url if old else "")}

    @kept_property
    def target(self) -> str:
        origin = origin_of(self.url)
        return f"{origin.host_subcomponent}:{origin.port}"

    @kept_property
    def path(self) -> str:
        return (urlsplit(self.url).path or "/")[:PATH_KEPT]

    @classmethod
    @asynccontextmanager
    async def resources(cls, settings: Settings) -> AsyncIterator[Client]:
        async with aclosing(Client(settings)) as client:
            yield client

    async def run(self, fire: Fire, shared: Client) -> str:
        method = self.method or ("POST" if self.payload_field else "GET")
        body, headers = fire.body(self.meta_path), self._headers
        if fire.trace:  # A second traceparent would void both.
            headers = tuple(h for h in headers if h[0].lower() not in ("traceparent", "tracestate"))
        status, wait, output = await shared.send(method, self._address, headers, body, fire)
        if 200 <= status < 300:
            return output
        passing = status in (408, 429) or 500 <= status < 600
        reason = f"HTTP {status}" + ("; redirects are not followed" if status // 100 == 3 else "")
        wait_ms = retry_after(wait, int(time.time()))
        throttled = status == 429 or (status == 503 and wait_ms > 0)
        raise Failure(
            reason, final=not passing, retry_after=wait_ms, throttled=throttled, output=output
        )

    @kept_property
    def _address(self) -> URL:
        return address_of(self.url)

    @property
    def _holds_the_mask(self) -> bool:
        return MASK in self.spec

    @kept_property
    def _secrets(self) -> list[tuple[str, str]]:
        """Each value that is masked, after its field."""
        headers = [(f"headers.{name}", value) for name, value in self.headers.items()]
        return headers + [("url", value) for value in secrets_in_url(self.url)]

    @kept_property
    def _login(self) -> str:
        if "@" not in self.url:
            return ""
        url = URL(self.url)
        if not (url.user or url.password):
            return ""
        return b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()

    @kept_property
    def _headers(self) -> tuple[tuple[str, str], ...]:
        headers = dict(self.headers)
        if self.payload_field and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = _CONTENT_TYPES[self.payload_field]
        if self._login:
            headers["Authorization"] = f"Basic {self._login}"
        return tuple(headers.items())
