"""The HTTP server."""

import re
from collections import defaultdict

import structlog
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler

from ..engine.engine import Engine
from ..engine.queries import Queries
from ..errors import Misconfigured
from .api import ROUTES
from .calls import Route
from .handler import DRAINED, Handler
from .openapi import DOCUMENTS
from .pages import page_routes

log = structlog.get_logger()

#: Seconds that a client may take over its headers or its next request, and over its body.
IDLE_TIMEOUT = 120
BODY_TIMEOUT = 60


class WebServer:
    def __init__(self, engine: Engine) -> None:
        self._settings = engine.context.settings
        #: Known once it has started.
        self.url = ""
        by_path: dict[str, dict[str, Route]] = defaultdict(dict)
        for route in (*ROUTES, *DOCUMENTS, *page_routes()):
            by_path["([^/]+)".join(map(re.escape, route.path.split("{id}")))][route.method] = route
        by_path[".*"] = {}
        shared = {"engine": engine, "queries": Queries(engine.context)}
        application = Application(
            [(path, Handler, shared | {"routes": routes}) for path, routes in by_path.items()],
            log_function=_log_request,
        )
        self._server = HTTPServer(
            application,
            max_body_size=DRAINED,
            idle_connection_timeout=IDLE_TIMEOUT,
            body_timeout=BODY_TIMEOUT,
        )

    def start(self) -> None:
        """Raises Misconfigured."""
        host, port = self._settings.host, self._settings.port
        try:
            sockets = bind_sockets(port, host, backlog=1024)
        except OSError as error:
            cause = f"cannot listen on {host}:{port}: {error.strerror}"
            raise Misconfigured(f"HOST or PORT: {cause}") from None
        self._server.add_sockets(sockets)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}"

    async def stop(self) -> None:
        self._server.stop()
        await self._server.close_all_connections()


def _log_request(handler: RequestHandler) -> None:
    request = handler.request
    log.debug("request", method=request.method, path=request.path, status=handler.get_status())
