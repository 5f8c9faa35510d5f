"""`validate`: check files of timers with no daemon, token or secret."""

import time
from contextlib import closing

import click

from ...errors import Invalid
from ...model.catalog import Catalog
from ...model.commands.parser import Parser
from ...model.commands.update import update
from ...model.ordering.instruction import Author
from ...model.timers.timer import Timer
from ...plugins import load_plugins
from ...settings import Settings
from ..text import count
from .plan import Plan, Rules
from .reading import paths_argument
from .report import Report

#: Only the daemon knows its HTTP_ALLOW, so no address is a fault here. Nothing is called.
_ANY_ADDRESS = ("0.0.0.0/0", "::/0")


@click.command()
@paths_argument
def validate(paths: tuple[str, ...]) -> None:
    """Check files of timers as apply would, with no daemon, token or secret.

    PATH is a file, a folder, or - for stdin.
    """
    catalog = Catalog(load_plugins("actions"))
    parser, report = Parser(catalog, Settings(http_allow=_ANY_ADDRESS)), Report(dry_run=True)
    with closing(Plan(Rules(needs_secrets=False))) as plan:
        plan.read(paths, report)
        for step in plan:
            [request] = parser.parse(step.command, time.time_ns(), b"", Author("http"))
            try:
                if request.error:
                    raise request.error
                wanted = request.instruction(request.stamp, request.action)
                if update(Timer(step.id), request, wanted, catalog) == "expired":
                    report.note("expired", step.id)
            except Invalid as error:
                report.fault(step.file, step.line, step.explain(str(error)))
        report.stop_at_faults()
        report.print_timers()
        click.echo(f"{count(len(plan), 'timer')}, no faults")
