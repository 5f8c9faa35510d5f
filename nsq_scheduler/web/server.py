"""The HTTP server."""

from tornado.http1connection import HTTP1Connection
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPConnection, HTTPServerConnectionDelegate
from tornado.ioloop import PeriodicCallback
from tornado.netutil import bind_sockets

from ..engine.engine import Engine
from ..errors import Misconfigured
from .handler import DRAINED_BYTES, Handler
from .site import Site

CLOSE_OVERDUE_EVERY_MS = 1000


class WebServer(HTTPServerConnectionDelegate):
    def __init__(self, engine: Engine) -> None:
        self._site = Site(engine)
        #: Known once it has started.
        self.url = ""
        self._server = HTTPServer(self, max_body_size=DRAINED_BYTES)
        # tornado's own timeouts set timers for every request, which adds a tenth to its cost.
        self._server.conn_params.header_timeout = None
        self._closer = PeriodicCallback(self._site.close_overdue, CLOSE_OVERDUE_EVERY_MS)

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> Handler:
        assert isinstance(request_conn, HTTP1Connection)
        return Handler(self._site, request_conn)

    def start(self) -> None:
        """Raises Misconfigured."""
        host, port = self._site.settings.host, self._site.settings.port
        try:
            sockets = bind_sockets(port, host, backlog=1024)
        except OSError as error:
            cause = f"cannot listen on {host}:{port}: {error.strerror}"
            raise Misconfigured(f"HOST or PORT: {cause}") from None
        self._server.add_sockets(sockets)
        self._closer.start()
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}"

    async def stop(self) -> None:
        self._closer.stop()
        self._server.stop()
        await self._server.close_all_connections()
