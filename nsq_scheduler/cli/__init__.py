"""The `nsq-scheduler` command. A subcommand's module loads only when it is used."""

import gc
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from .. import __version__
from ..errors import Misconfigured, SchedulerError
from .text import plain

#: Each subcommand, in the order that help lists them, and its module.
_MODULES = {
    "serve": "node.commands",
    "dev": "node.commands",
    "run-due": "node.commands",
    "check": "node.commands",
    "migrate": "node.commands",
    "command-table-sql": "node.commands",
    "start": "timers.writing",
    "modify": "timers.writing",
    "cancel": "timers.writing",
    "erase": "timers.erase",
    "pause": "timers.writing",
    "resume": "timers.writing",
    "trigger": "timers.writing",
    "backfill": "timers.history",
    "list": "timers.reading",
    "show": "timers.reading",
    "history": "timers.history",
    "runs": "runs",
    "retry": "runs",
    "dismiss": "runs",
    "replay": "replay",
    "apply": "files.apply",
    "validate": "files.validate",
    "export": "files.export",
    "import": "crontab.command",
    "preview": "timers.preview",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if not ctx.resilient_parsing and (near := get_close_matches(cmd_name, _MODULES, 1)):
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
            return None
        members = vars(import_module(f".{_MODULES[cmd_name]}", __name__)).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (SchedulerError, OSError) as error:
            click.echo(plain(f"Error: {error}"), err=True)
            ctx.exit(2 if isinstance(error, Misconfigured) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nsq-scheduler")
def main() -> None:
    """Durable timers for every service on an NSQ bus.

    New here? Run `nsq-scheduler dev`. The commands from start to export, except validate, reach a
    running daemon at SCHEDULER_URL.
    """
    # Imports and batches make many objects, and collecting that often would free next to none.
    gc.set_threshold(50_000, 20, 20)
