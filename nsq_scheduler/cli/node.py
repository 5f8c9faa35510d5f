"""The commands that open the store themselves: serve, run-due and migrate."""

from typing import Any

import click
import uvloop

from .. import daemon
from ..logs import configure_logging, silence_logging
from ..settings import Settings
from ..store.database import Database
from ..store.schema import REVISION
from .flags import settings_flags, settings_from


@click.command()
@settings_flags()
def serve(**flags: Any) -> None:
    """Run the daemon.

    Each flag is also a setting in the environment (--sql-host is SQL_HOST) or in --config.
    Secrets have no flag.
    """
    uvloop.run(daemon.serve(_prepare(flags)))


@click.command("run-due")
@settings_flags()
def run_due(**flags: Any) -> None:
    """Take waiting commands, fire what is due, and exit.

    It waits for the runs that it starts, and is safe beside a daemon or another run-due.
    """
    uvloop.run(daemon.run_due(_prepare(flags)))


@click.command()
@settings_flags()
def migrate(**flags: Any) -> None:
    """Create or upgrade the tables, as serve does at start-up."""
    address = uvloop.run(_migrate(settings_from(flags)))
    click.echo(f"The tables at {address} are at revision {REVISION}.")


def _prepare(flags: dict[str, Any]) -> Settings:
    settings = settings_from(flags)
    configure_logging(settings)
    return settings


async def _migrate(settings: Settings) -> str:
    silence_logging()
    database = Database(settings)
    try:
        await database.open()
    finally:
        await database.close()
    return database.backend.address
