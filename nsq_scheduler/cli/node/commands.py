"""The commands that take the daemon's settings. Each loads the daemon only when it runs."""

from typing import Any, NoReturn

import click
import structlog
import uvloop

from ...logs import configure_logging, silence_logging
from ...settings import Settings
from ..options import json_flag
from .settings_flags import settings_flags, settings_from

#: `dev` takes these from no flag, file or variable: a real store's timers would fire into its bus.
_NOT_FOR_DEV = [
    name
    for name in Settings.model_fields
    if name.startswith(("sql_", "nsq", "lookupd_", "transport_"))
    or name in ("host", "command_table")
]


@click.command()
@settings_flags()
def serve(**flags: Any) -> None:
    """Run the daemon.

    Each flag is also a setting in the environment (--sql-host is SQL_HOST) or in --config.
    Secrets have no flag.
    """
    settings = settings_from(flags)
    configure_logging(settings)
    from ... import daemon

    uvloop.run(daemon.serve(settings))


@click.command()
@click.option("--sql-url", metavar="URL", help="Keep timers here, as in sqlite:///timers.db.")
@settings_flags(without=_NOT_FOR_DEV)
def dev(sql_url: str | None, **flags: Any) -> None:
    """Try it out: a daemon, a store and a bus on loopback.

    Timers are kept in a temporary SQLite file unless --sql-url is given. The store, the bus
    and the command tables that the environment or --config name are left alone.
    """
    from .dev import run_dev

    run_dev(settings_from(flags, ignored=_NOT_FOR_DEV), sql_url)


@click.command("run-due")
@settings_flags()
def run_due(**flags: Any) -> None:
    """Take waiting commands, fire what is due, and exit.

    It waits for the runs that it starts, and is safe beside a daemon or another run-due.
    """
    settings = settings_from(flags)
    configure_logging(settings)
    from ... import daemon

    uvloop.run(daemon.run_due(settings))


@click.command()
@json_flag
@settings_flags()
def check(as_json: bool, **flags: Any) -> None:
    """Test the settings, the store and the bus."""
    from .check import run_check

    silence_logging()
    raise SystemExit(uvloop.run(run_check(lambda: settings_from(flags), as_json)))


@click.command()
@settings_flags()
def migrate(**flags: Any) -> None:
    """Create or upgrade the tables, as serve does at start-up."""
    from ...store.schema import REVISION
    from ...store.store import Store
    from .installed import refuse_root_owned_store

    async def upgrade() -> None:
        try:
            await database.open()
        finally:
            await database.close()

    silence_logging()
    structlog.configure(processors=[_show_progress])
    settings = settings_from(flags)
    refuse_root_owned_store(settings)
    database = Store(settings)
    uvloop.run(upgrade())
    click.echo(f"The tables at {database.dialect.address} are at revision {REVISION}.")


@click.command("command-table-sql")
@click.argument("dialect", type=click.Choice(["postgresql", "mysql", "sqlite"], False))
@click.option("--table", default="scheduler_commands", show_default=True, help="Its name.")
def command_table_sql(dialect: str, table: str) -> None:
    """Print the SQL that creates a command table. For MariaDB, ask for mysql."""
    from ...client.checks import check_table
    from ...store.command_table import SQL

    check_table(table)
    click.echo(SQL[dialect].create.format(table=table))


def _show_progress(_logger: object, _level: str, entry: Any) -> NoReturn:
    if entry["event"] == "migrating":
        click.echo(f"Migrated {entry['done']:,} of {entry['total']:,} {entry['rows']}.", err=True)
    raise structlog.DropEvent
