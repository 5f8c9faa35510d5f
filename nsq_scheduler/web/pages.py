"""Serves the web UI. Its files hold no data, so they need no token."""

from functools import partial
from pathlib import Path

from .calls import Call, Content, Route

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# Trusted Types with no policy makes every way of turning a string into markup throw.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)


def page_routes() -> list[Route]:
    """One for each file, so that no path from a request reaches the file system."""
    routes, folder = [], Path(__file__).with_name("ui")
    for file in folder.rglob("*.*"):
        if file.suffix in _TYPES:
            path = "/" if file.name == "index.html" else f"/ui/{file.relative_to(folder)}"
            routes.append(Route("GET", path, partial(_serve, file), public=True))
    return routes


async def _serve(file: Path, call: Call) -> Content:
    call.headers |= {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin"}
    return Content(f"{_TYPES[file.suffix]}; charset=utf-8", file.read_bytes())
