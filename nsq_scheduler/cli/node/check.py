"""`check`: whether `serve` would work with these settings. It migrates and consumes nothing."""

import asyncio
import time
from collections.abc import Callable

import click

from ...bus.reading import Client
from ...engine.engine import Engine
from ...errors import Misconfigured, SchedulerError, Unavailable
from ...settings import Settings
from ...store.nodes import Node
from ...store.store import Store
from ..text import plain, print_json
from .installed import refuse_root_owned_store

#: Longer than a connection to nsqd or a question to nsqlookupd may take.
BUS_WAIT_SECONDS = 2.5

Outcome = str | BaseException


async def run_check(load: Callable[[], Settings], as_json: bool) -> int:
    """Returns the exit code."""
    outcomes: dict[str, Outcome] = {}
    try:
        engine = Engine(load())
        await engine.worker.open()  # Actions read their own settings here.
        await engine.worker.close()
    except Misconfigured as error:
        outcomes["settings"] = error
    else:
        outcomes["settings"] = (
            f"node {engine.settings.node}, topic {engine.settings.scheduler_topic}"
        )
        clients: list[Client] = []
        outcomes["store"], outcomes["bus"] = await asyncio.gather(
            _store(engine), _bus(engine, clients), return_exceptions=True
        )
        if isinstance(outcomes["store"], str) and any(each.is_taking for each in clients):
            try:
                engine.admission.check(clients, await _nodes(engine.store))
            except Misconfigured as error:
                outcomes["bus"] = error
        for consumer in engine.consumers:
            outcomes |= await consumer.check()
    faults = [outcome for outcome in outcomes.values() if not isinstance(outcome, str)]
    for fault in faults:
        if not isinstance(fault, SchedulerError):
            raise fault
    _report(outcomes, as_json)
    return max((2 if isinstance(fault, Misconfigured) else 1 for fault in faults), default=0)


async def _store(engine: Engine) -> str:
    database = engine.store
    refuse_root_owned_store(engine.settings)
    try:
        is_current = await database.probe()
    except Unavailable as error:
        raise Unavailable(f"{database.address}: {error}") from None
    finally:
        await database.close()
    state = "up to date" if is_current else "to be made or upgraded by `migrate` or `serve`"
    return f"{database.address}, tables {state}"


async def _nodes(store: Store) -> list[Node]:
    try:
        return await store.peek(lambda session: session.nodes.read())
    except Unavailable:  # It has just been probed, so its tables are yet to be made.
        return []
    finally:
        await store.close()


async def _bus(engine: Engine, clients: list[Client]) -> str:
    """Adds the channel's clients to `clients`."""
    publisher, deadline = engine.publisher, time.monotonic() + BUS_WAIT_SECONDS
    engine.cluster.start()
    publisher.start()
    try:
        while not (publisher.ready and all(publisher.connections().values())):
            if time.monotonic() > deadline:
                down = [name for name, up in publisher.connections().items() if not up]
                raise Unavailable(publisher.problem or f"cannot use nsqd {', '.join(down)}")
            await asyncio.sleep(0.02)
        settings = engine.settings
        topics = (settings.rejected_topic, settings.failed_topic, settings.events_topic)
        await publisher.check(filter(None, topics))
        # This subscribes to the real channel: any other could take a new topic's backlog from it.
        for address, url in engine.cluster.http_urls.items():
            clients += (await engine.monitor.statistics.check(address, url)).channel.clients
        return f"nsqd {', '.join(publisher.connections())}"
    finally:
        publisher.close()
        engine.cluster.close()
        await engine.monitor.close()


def _report(outcomes: dict[str, Outcome], as_json: bool) -> None:
    if as_json:
        print_json({k: {"ok": isinstance(v, str), "detail": str(v)} for k, v in outcomes.items()})
        return
    for part, outcome in outcomes.items():
        word, colour = ("ok    ", "green") if isinstance(outcome, str) else ("FAILED", "red")
        click.echo(f"{part:9} {click.style(word, fg=colour)}  {plain(str(outcome))}")
