"""Wires a node to its HTTP server, to signals and to systemd."""

import asyncio
import gc
import os
import signal
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import structlog

from . import __version__
from .engine import spans
from .engine.clock import Clock
from .engine.engine import Engine
from .errors import Unavailable
from .model.ordering.stamp import NS_PER_MS
from .model.runs.run import ONE_PASS_ROLE
from .settings import Settings
from .systemd import report_to_systemd
from .web.server import WebServer

log = structlog.get_logger()

#: Seconds that `until_ready` waits for the store and the bus.
CONNECT_WAIT = 10


@asynccontextmanager
async def running(
    settings: Settings, clock: Clock | None = None
) -> AsyncIterator[tuple[Engine, WebServer]]:
    """A whole node, with its HTTP server."""
    engine = Engine(settings, clock)
    server = WebServer(engine)
    server.start()
    try:
        await engine.start()
        try:
            yield engine, server
        finally:
            await engine.stop()
    finally:
        await server.stop()


async def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raises Misconfigured."""
    with spans.exporting(settings.node):
        async with running(settings) as (engine, server):
            log.info("started", version=__version__, node=settings.node, http=server.url)
            await until_stopped(engine, report_to_systemd(engine))
            log.info("stopping")


async def run_due(settings: Settings) -> None:
    """Take waiting commands, fire what is due, and wait for those runs. Raises Unavailable."""
    name, roles = f"{settings.node}/{os.getpid()}", (*settings.node_roles, ONE_PASS_ROLE)
    engine = Engine(settings.model_copy(update={"node_name": name, "node_roles": roles}))
    engine.firing.last_time = engine.worker.last_time = 0
    with spans.exporting(name):
        await engine.start()
        try:
            await until_stopped(engine, _one_pass(engine))
        finally:
            await engine.stop(forget=True)


async def until_stopped(engine: Engine, work: Coroutine[Any, Any, None]) -> None:
    """Do `work` until it ends, a signal comes or the node finds its settings wrong."""
    gc.freeze()  # What is loaded by now stays.
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    tasks = [asyncio.create_task(each) for each in (work, engine.watch(), signalled.wait())]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    for task in done:
        task.result()


async def until_ready(engine: Engine) -> None:
    """Wait for the store and the bus. Raises Unavailable."""
    deadline = time.monotonic() + CONNECT_WAIT
    while engine.problems or not engine.heartbeat.node.seen_at:
        if time.monotonic() > deadline:
            raise Unavailable("; ".join(f"{k}: {v}" for k, v in engine.problems.items()))
        await asyncio.sleep(0.01)


async def _one_pass(engine: Engine) -> None:
    await until_ready(engine)
    for consumer in engine.consumers:
        await consumer.drain()
    # Only now, so that the pass takes in the timers that watched models have just started.
    now = engine.clock.latest_ns() // NS_PER_MS
    engine.firing.last_time = engine.worker.last_time = now
    await engine.finish_due(now)
