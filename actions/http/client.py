"""The pooled client behind `http` actions: it dials through the guard, and signs what it sends."""

import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache

import aiohttp
from standardwebhooks import Webhook
from yarl import URL

from ... import __version__
from ...model.action import Failure
from ...model.fire import Fire
from ...model.traces import trace_headers
from ...settings import Settings
from ...tls import client_context
from .guard import REFUSED, guard_for
from .wire import Answer, Headers, NoAnswer, Pool, Request

#: No receiver can delay a run for longer.
LONGEST_RETRY_AFTER_SECONDS = 86_400

_USUAL_HEADERS = {"User-Agent": f"nsq_scheduler/{__version__}", "Accept-Encoding": "identity"}


class _Refused(OSError):
    """The guard's verdict. As an OSError it lets the host's other addresses be tried."""


class Client:
    def __init__(self, settings: Settings) -> None:
        self._guard = guard_for(settings.http_allow)
        self._signers = [Webhook(key.get_secret_value()) for key in settings.webhook_secret]
        proxy = settings.webhook_proxy
        self._proxy = URL(proxy.get_secret_value()) if proxy else None
        # A socket does not know the name that it is for, so what is trusted has its own pool.
        tls = client_context("SSL_CERT_FILE", ca=None, cert=None, key=None)
        self._guarded = Pool(ssl=tls, socket_factory=self._guarded_socket)
        self._trusting = Pool(ssl=tls)
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    async def aclose(self) -> None:
        await self._guarded.close()
        await self._trusting.close()

    def _prepare(self, method: str, url: URL, headers: Headers) -> tuple[Pool, Request]:
        pool, proxy = self._way_to(url.raw_host or "")
        return pool, Request(method, url, (*_USUAL_HEADERS.items(), *headers), proxy)

    async def send(
        self, method: str, url: URL, headers: Headers, body: bytes, fire: Fire
    ) -> Answer:
        """Raises Failure if no status comes back."""
        (pool, request), now = self._prepared(method, url, headers), int(time.time())
        fire_id = fire.id
        ours = {"webhook-id": fire_id, "webhook-timestamp": str(now)}
        if fire.trace:
            ours |= trace_headers(fire.trace)
        if self._signers:
            ours["webhook-signature"] = self._sign(fire_id, now, body)
        try:
            return await pool.exchange(request, request.encode(ours, body))
        except NoAnswer as error:
            raise Failure(f"no valid response: {error}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise Failure(f"the proxy answered HTTP {error.status}") from None
        except aiohttp.ClientConnectorError as error:
            cause = error.__cause__ or error
            to_proxy = request.route.proxy and not isinstance(error, aiohttp.ClientSSLError)
            where = "the proxy" if to_proxy else request.route.url.host_port_subcomponent
            reason = f"cannot connect to {where}: {cause}"
            raise Failure(reason, final=isinstance(cause, _Refused)) from None
        except aiohttp.ClientError as error:
            # Not the error's own text, which may quote the request.
            raise Failure(f"no valid response: {type(error).__name__}") from None

    def _sign(self, fire_id: str, now: int, body: bytes) -> str:
        signed = fire_id, datetime.fromtimestamp(now, UTC), body.decode()
        return " ".join(signer.sign(*signed) for signer in self._signers)

    def _way_to(self, host: str) -> tuple[Pool, URL | None]:
        """The pool for this host, and the proxy if there is one on the way."""
        if self._guard.trusts(host):
            return self._trusting, None
        if not self._proxy or self._guard.lists(host):
            return self._guarded, None
        if not self._guard.may_name(host):
            raise Failure(REFUSED, final=True)
        return self._trusting, self._proxy

    def _guarded_socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (host, *_) = address
        if not self._guard.may_dial(host):
            raise _Refused(REFUSED)
        return socket.socket(family, kind, protocol)


def retry_after(header: str, now: int) -> int:
    """The wait in ms that a Retry-After header asks for, as seconds or as a date. Else 0."""
    seconds = 0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header) if header else None
        seconds = mktime_tz(date) - now if date else int(header or 0)
    return 1000 * min(max(seconds, 0), LONGEST_RETRY_AFTER_SECONDS)
