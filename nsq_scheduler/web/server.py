"""The HTTP server."""

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler

from ..engine.engine import Engine


class WebServer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.url = ""

    def start(self) -> None:
        engine = self._engine

        class Ready(RequestHandler):
            def get(self) -> None:
                self.set_status(503 if engine.problems else 200)
                self.write(engine.problems)

        settings = engine.context.settings
        sockets = bind_sockets(settings.port, settings.host)
        self.url = f"http://{settings.host}:{sockets[0].getsockname()[1]}"
        self._server = HTTPServer(Application([("/ready", Ready), ("/ping", Ready)]))
        self._server.add_sockets(sockets)

    async def stop(self) -> None:
        self._server.stop()
