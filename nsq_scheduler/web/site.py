"""What all requests share: the routes, and the node that they ask."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Coroutine, Mapping
from typing import Any

import structlog
from tornado.http1connection import HTTP1Connection

from ..engine.engine import Engine
from ..queries.timers import Queries
from .access import AccessRules
from .api import ROUTES
from .calls import Route
from .forecast import Forecast
from .openapi import DOCUMENTS
from .pages import page_routes


class Site:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.settings = engine.settings
        self.access = AccessRules(engine.settings)
        self.queries = Queries(engine.store)
        self.forecast = Forecast(engine.store)
        by_path: dict[str, dict[str, Route]] = defaultdict(dict)
        for route in (*ROUTES, *DOCUMENTS, *page_routes()):
            by_path["([^/]+)".join(map(re.escape, route.path.split("{id}")))][route.method] = route
        self._routes = [(re.compile(path), routes) for path, routes in by_path.items()]
        #: Bound once, since an unbound logger is set up again for each line, even one it drops.
        self.log = structlog.get_logger().bind()
        #: For each request that has not come in whole: when to hang up, on the monotonic clock.
        self.deadlines: dict[HTTP1Connection, float] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def find(self, path: str) -> tuple[Mapping[str, Route], str]:
        """The routes at a path, by method, and its `{id}` as it was sent."""
        for pattern, routes in self._routes:
            if found := pattern.fullmatch(path):
                return routes, "".join(found.groups())
        return {}, ""

    def close_overdue(self) -> None:
        now = time.monotonic()
        for connection, deadline in list(self.deadlines.items()):
            if deadline < now or connection.stream.closed():
                del self.deadlines[connection]
                connection.close()

    def spawn(self, serving: Coroutine[Any, Any, None]) -> None:
        """The loop holds tasks only weakly, and a write goes on even if its caller has left."""
        task = asyncio.create_task(serving)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
