"""Who may call: whoever has the token, or else programs on this host but not web pages."""

import hmac

from tornado.httputil import HTTPServerRequest

from ..settings import Settings, is_loopback
from .calls import Refused


def check_access(settings: Settings, request: HTTPServerRequest, public: bool) -> None:
    if settings.api_token is None:
        _check_local(request)
    elif not public:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused(401, "Authorization", "send API_TOKEN as `Authorization: Bearer <token>`")
        # tornado reads headers as Latin-1, so this gives back the bytes that were sent.
        expected = settings.api_token.get_secret_value().strip().encode()
        if not hmac.compare_digest(token.strip().encode("latin-1"), expected):
            raise Refused(401, "Authorization", "the token is wrong")


def cors_headers(settings: Settings, request: HTTPServerRequest) -> dict[str, str]:
    """Pages of other origins may read answers only where a token guards them."""
    origin = request.headers.get("Origin")
    if settings.api_token is None or origin is None:
        return {}
    allowed = {each.rstrip("/").lower() for each in settings.cors_origin}
    if allowed.isdisjoint(("*", origin.lower())):
        return {"Vary": "Origin"}
    return {
        "Vary": "Origin",
        "Access-Control-Allow-Origin": "*" if "*" in allowed else origin,
        "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
        "Access-Control-Allow-Headers": "Authorization, Content-Type",
        "Access-Control-Expose-Headers": "Command-Status",
        "Access-Control-Max-Age": "600",
    }


def _check_local(request: HTTPServerRequest) -> None:
    # A page can point a name of its own at 127.0.0.1, and would then count as our origin.
    if not is_loopback(request.host_name.strip("[]")):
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
