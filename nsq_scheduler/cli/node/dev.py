"""`dev`: the daemon, a store and a bus in one command, printing each fire."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import uvloop
from pydantic import SecretStr

from ... import daemon
from ...engine.engine import Engine
from ...logs import configure_logging
from ...model.action import Action
from ...model.fire import Fire
from ...schedules import format_time
from ...settings import LOOPBACK, Settings
from ...testing.fired import Fired
from ...testing.standin import HOST
from ..text import plain
from .dev_bus import Bus, free_ports, local_bus

SHOWN_BYTES = 300


def run_dev(given: Settings, sql_url: str | None) -> None:
    sys.path.append(str(Path.cwd()))  # For TASK_MODULES that are not installed.
    usual = {
        "port": free_ports(given.port)[0],
        "log_level": "warn",
        "log_format": "text",
        "shutdown_grace": 2000,
    }
    changes = {name: value for name, value in usual.items() if name not in given.model_fields_set}
    with tempfile.TemporaryDirectory(prefix="nsq-scheduler-") as directory:
        changes["sql_url"] = SecretStr(sql_url or f"sqlite:///{directory}/timers.db")
        changes["http_allow"] = (*given.http_allow, *LOOPBACK)
        settings = given.model_copy(update=changes)
        configure_logging(settings)
        uvloop.run(_run(settings, Path(directory), temporary=not sql_url))


async def _run(settings: Settings, directory: Path, temporary: bool) -> None:
    async with local_bus(directory) as bus:
        urls = (f"http://{HOST}:{bus.http_port}",)
        changes = {"nsq_host_port": bus.tcp_port, "nsqd_http_addresses": urls}
        settings = settings.model_copy(update=changes)
        async with daemon.running(settings) as (engine, server):
            engine.firing.on_fire.append(_print_fire)
            await daemon.until_stopped(engine, _welcome(engine, bus, server.url, temporary))


async def _welcome(engine: Engine, bus: Bus, url: str, temporary: bool) -> None:
    await daemon.until_ready(engine)
    topic = engine.settings.scheduler_topic
    another = json.dumps(_example("hello", "5s", {"hello": "world"}))
    click.echo(
        f"Bus     {HOST}:{bus.tcp_port}, {bus.description}\n"
        f"Store   {engine.store.address}{' (deleted on exit)' if temporary else ''}\n"
        f"Web UI  {url}/\n\n"
        "Send a timer of your own:\n\n"
        f"  curl -d '{another}' 'http://{HOST}:{bus.http_port}/pub?topic={topic}'\n\n"
        "An example timer fires in a second. Each fire is printed below; Ctrl-C stops.\n"
    )
    # One that is live in a store that was given is the user's own.
    example = _example("example", "1s", {"it": "works"}) | {"if_exists": "keep"}
    await engine.publisher.publish({topic: [json.dumps(example).encode()]})
    await asyncio.Event().wait()


def _example(timer_id: str, after: str, message: object) -> dict[str, Any]:
    action = {"type": "publish", "topic": "demo", "message": message}
    return {"type": "start", "id": timer_id, "schedule": {"after": after}, "action": action}


def _print_fire(action: Action, fire: Fire) -> None:
    fired = Fired.of(action, fire)
    body = fired.body[:SHOWN_BYTES].decode(errors="replace")
    more = "..." if len(fired.body) > SHOWN_BYTES else ""
    what = plain(f"{fired.id}  {fired.type} {fired.target}  {body}{more}").rstrip()
    click.echo(f"{format_time(fire.fired_at)}  {click.style('fired', fg='green')}  {what}")
