"""Who may call: whoever has a token, or else programs on this host but not web pages."""

import hmac
from functools import lru_cache
from typing import get_args

from tornado.httputil import HTTPServerRequest

from ..settings import Access, Settings, is_loopback
from .calls import Caller, Refused, Route

_LEVELS = get_args(Access)
_LOCAL, _STRANGER = Caller("", "admin"), Caller("", "read")
_is_loopback = lru_cache(maxsize=16)(is_loopback)


class AccessRules:
    def __init__(self, settings: Settings) -> None:
        self._callers = {
            each.token.get_secret_value().encode(): Caller(name, each.access)
            for name, each in settings.tokens.items()
        }
        self._origins = {each.rstrip("/").lower() for each in settings.cors_origin}

    def admit(self, request: HTTPServerRequest, route: Route | None) -> Caller:
        """Raises Refused."""
        if not self._callers:
            _check_local(request)
            return _LOCAL
        if request.method == "OPTIONS" or (route and route.public):
            return _STRANGER
        caller = self._identify(request.headers.get("Authorization", ""))
        if route:
            needed = route.access or ("read" if route.method == "GET" else "write")
            if _LEVELS.index(caller.access) < _LEVELS.index(needed):
                cause = f"this needs {needed} access, and the token has {caller.access}"
                raise Refused(403, "Authorization", cause)
        return caller

    def cors_headers(self, request: HTTPServerRequest) -> dict[str, str]:
        """Pages of other origins may read answers only where a token guards them."""
        if not self._callers or (origin := request.headers.get("Origin")) is None:
            return {}
        if self._origins.isdisjoint(("*", origin.lower())):
            return {"Vary": "Origin"}
        return {
            "Vary": "Origin",
            "Access-Control-Allow-Origin": "*" if "*" in self._origins else origin,
            "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
            "Access-Control-Allow-Headers": "Authorization, Content-Type, traceparent, tracestate",
            "Access-Control-Expose-Headers": "Command-Status",
            "Access-Control-Max-Age": "600",
        }

    def _identify(self, authorization: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refused(401, "Authorization", "send API_TOKEN as `Authorization: Bearer <token>`")
        # tornado reads headers as Latin-1, so this gives back the bytes that were sent.
        given = token.strip().encode("latin-1")
        for expected, caller in self._callers.items():
            if hmac.compare_digest(given, expected):
                return caller
        raise Refused(401, "Authorization", "the token is wrong")


def _check_local(request: HTTPServerRequest) -> None:
    # A page can point a name of its own at 127.0.0.1, and would then count as our origin.
    if not _is_loopback(request.host_name.strip("[]")):
        raise Refused(403, "Host", "without API_TOKEN only localhost and loopback addresses do")
    if request.method in ("GET", "HEAD", "OPTIONS"):
        return
    # The browser's own verdict comes first, because a proxy may have rewritten Host.
    if site := request.headers.get("Sec-Fetch-Site"):
        foreign = site not in ("same-origin", "none")
    else:
        origin = request.headers.get("Origin")
        foreign = origin is not None and origin.partition("://")[2].lower() != request.host.lower()
    if foreign:
        raise Refused(403, "Origin", "without API_TOKEN a page of another origin may not write")
