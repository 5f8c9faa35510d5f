"""The pooled client behind `http` actions: it dials through the guard, and signs what it sends."""

import asyncio
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import aiohttp
from standardwebhooks import Webhook
from yarl import URL

from ... import __version__
from ...errors import Misconfigured
from ...model.action import Failure
from ...model.run import OUTPUT_KEPT
from ...settings import Settings
from .guard import REFUSED, guard_for

#: Bytes of a response after which the connection is dropped.
MOST_READ = 1024 * 1024
#: Seconds. Under the 5 s after which many servers close an idle connection.
KEEP_ALIVE = 4
#: Seconds. No receiver can put a run off for longer.
LONGEST_RETRY_AFTER = 86_400


class Response(NamedTuple):
    status: int
    #: In ms.
    retry_after: int
    #: The end of what was read of the body.
    text: str


class _Refused(OSError):
    """The guard's verdict. As an OSError it lets the host's other addresses have their turn."""


class Client:
    def __init__(self, settings: Settings) -> None:
        self._guard = guard_for(settings.http_allow)
        self._signer = _signer(settings)
        # A socket does not know the name that it is for, so listed names have their own pool.
        self._guarded, self._trusting = _session(self._guarded_socket), _session(None)

    async def aclose(self) -> None:
        await self._guarded.close()
        await self._trusting.close()

    async def send(
        self, method: str, url: URL, headers: dict[str, str], body: bytes, fire_id: str
    ) -> Response:
        """Raises Failure if no status comes back."""
        now = int(time.time())
        headers = {**headers, "webhook-id": fire_id, "webhook-timestamp": str(now)}
        if self._signer:
            signed_at = datetime.fromtimestamp(now, UTC)
            headers["webhook-signature"] = self._signer.sign(fire_id, signed_at, body.decode())
        session = self._trusting if self._guard.trusts(url.raw_host or "") else self._guarded
        try:
            async with session.request(
                method, url, headers=headers, data=body or None, allow_redirects=False
            ) as response:
                wait = retry_after(response.headers.get("Retry-After", ""), now)
                return Response(response.status, wait, await _read_end(response))
        except aiohttp.ClientConnectorError as error:
            cause = error.__cause__ or error
            reason = f"cannot connect to {url.host_port_subcomponent}: {cause}"
            raise Failure(reason, final=isinstance(cause, _Refused)) from None
        except aiohttp.ClientError as error:
            # Not the error's own text, which may quote the request.
            raise Failure(f"no valid response: {type(error).__name__}") from None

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
    return 1000 * min(max(seconds, 0), LONGEST_RETRY_AFTER)


async def _read_end(response: aiohttp.ClientResponse) -> str:
    end, size = b"", 0
    # The status is the answer. A body that breaks off or outlasts the timeout does not undo it.
    with suppress(aiohttp.ClientError, asyncio.CancelledError):
        while size < MOST_READ and (chunk := await response.content.readany()):
            size += len(chunk)
            end = (end + chunk)[-OUTPUT_KEPT:]
    return end.decode(errors="replace")


def _session(socket_factory: aiohttp.SocketFactoryType | None) -> aiohttp.ClientSession:
    # The runner bounds both the time of a request and how many there are.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=KEEP_ALIVE, socket_factory=socket_factory
        ),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": f"nsq_scheduler/{__version__}", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        trust_env=False,
    )


def _signer(settings: Settings) -> Webhook | None:
    if not settings.webhook_secret:
        return None
    try:
        return Webhook(settings.webhook_secret.get_secret_value().strip())
    except Exception:  # The library's errors have no common base.
        raise Misconfigured("WEBHOOK_SECRET: should be base64, with or without whsec_") from None
