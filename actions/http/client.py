"""The pooled client behind `http` actions: it dials through the guard, and signs what it sends."""

import socket
import time
from datetime import UTC, datetime

import aiohttp
from standardwebhooks import Webhook
from yarl import URL

from ... import __version__
from ...model.action import Failure
from ...settings import Settings
from .guard import REFUSED, guard_for
from .response import Answer, Connector, OnlyStatus, Response, read_answer

#: Under the 5 s after which many servers close an idle connection.
KEEP_ALIVE_SECONDS = 4


class _Refused(OSError):
    """The guard's verdict. As an OSError it lets the host's other addresses have their turn."""


class Client:
    def __init__(self, settings: Settings) -> None:
        self._guard = guard_for(settings.http_allow)
        self._signers = [Webhook(key.get_secret_value()) for key in settings.webhook_secret]
        proxy = settings.webhook_proxy
        self._proxy = URL(proxy.get_secret_value()) if proxy else None
        # A socket does not know the name that it is for, so what is trusted has its own pool.
        self._guarded, self._trusting = _session(self._guarded_socket), _session(None)

    async def aclose(self) -> None:
        await self._guarded.close()
        await self._trusting.close()

    async def send(
        self, method: str, url: URL, headers: dict[str, str], body: bytes, fire_id: str
    ) -> Answer:
        """Raises Failure if no status comes back."""
        now = int(time.time())
        headers = {**headers, "webhook-id": fire_id, "webhook-timestamp": str(now)}
        if self._signers:
            signed = fire_id, datetime.fromtimestamp(now, UTC), body.decode()
            headers["webhook-signature"] = " ".join(each.sign(*signed) for each in self._signers)
        session, proxy = self._way_to(url.raw_host or "")
        try:
            async with session.request(
                method, url, headers=headers, data=body or None, allow_redirects=False, proxy=proxy
            ) as response:
                return await read_answer(response)
        except OnlyStatus as reply:
            return reply.answer
        except aiohttp.ClientHttpProxyError as error:
            raise Failure(f"the proxy answered HTTP {error.status}") from None
        except aiohttp.ClientConnectorError as error:
            cause = error.__cause__ or error
            to_proxy = proxy and not isinstance(error, aiohttp.ClientSSLError)
            where = "the proxy" if to_proxy else url.host_port_subcomponent
            reason = f"cannot connect to {where}: {cause}"
            raise Failure(reason, final=isinstance(cause, _Refused)) from None
        except aiohttp.ClientError as error:
            # Not the error's own text, which may quote the request.
            raise Failure(f"no valid response: {type(error).__name__}") from None

    def _way_to(self, host: str) -> tuple[aiohttp.ClientSession, URL | None]:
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


def _session(socket_factory: aiohttp.SocketFactoryType | None) -> aiohttp.ClientSession:
    # The runner bounds both the time of a request and how many there are.
    return aiohttp.ClientSession(
        connector=Connector(
            limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=socket_factory
        ),
        response_class=Response,
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": f"nsq_scheduler/{__version__}", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        trust_env=False,
    )
