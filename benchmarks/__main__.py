"""Runs the chosen scenarios on each system in turn, every run on fresh servers."""

import gc
import os
import resource
import sys
import tempfile
import traceback
from pathlib import Path

import click

from .ours import Default
from .peers.systems import Apscheduler, Bullmq, Pgqueuer, PgqueuerNoKeys
from .report import Report, number_text
from .scenarios import GROUPS, SCENARIOS
from .workload import Overrun

SYSTEMS = {each.name: each for each in (Default, PgqueuerNoKeys, Pgqueuer, Bullmq, Apscheduler)}
DATABASES = {"mariadb": "MariaDB", "postgresql": "PostgreSQL", "mysql": "MySQL"}
CATALOGUE = "\n\n".join(
    f"\b\n{group}:\n" + "\n".join(f"  {s.name:14} {s.run.__doc__}" for s in scenarios)
    for group, scenarios in GROUPS.items()
)
DIRECTORY = click.Path(file_okay=False, path_type=Path)


def check_databases(_context, _option, values):
    if not all(value in DATABASES or value.startswith("mysql://") for value in values):
        raise click.BadParameter("expected mariadb, postgresql, mysql or a mysql:// URL")
    return values


def contenders(names, databases):
    """Each system with its database, by its title in the report. Ours runs on every database."""
    found = {}
    for system in map(SYSTEMS.get, names):
        if system is Default:
            for database in databases:
                found[f"{system.title} on {DATABASES.get(database, 'a server')}"] = system, database
        else:
            found[system.title] = system, None
    return found


@click.command(epilog=CATALOGUE, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *SCENARIOS]), metavar="[NAME]...")
@click.option("--timers", type=click.IntRange(2), help="The size, in place of the scenario's own.")
@click.option("--repeat", type=click.IntRange(1), help="Runs to take the median of.")
@click.option("--only", multiple=True, type=click.Choice(list(SYSTEMS)), help="May be repeated.")
@click.option(
    "--database",
    "databases",
    multiple=True,
    default=["mariadb"],
    callback=check_databases,
    help="Ours: mariadb, postgresql, mysql (the mysqld on PATH) or a mysql:// URL. Repeatable.",
)
@click.option("--cache-mb", default=1024, help="The database's buffer pool.")
@click.option("--output", default="build/bench", type=DIRECTORY, help="Where results go.")
@click.option("--scratch", default="/var/tmp", type=DIRECTORY, help="For data: a real disk.")
def main(names, timers, repeat, only, databases, cache_mb, output, scratch):
    """Run scenarios, or groups of them, by NAME. The default is the group "main"."""
    gc.disable()  # A pause in the subscriber would count as lateness.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    output.mkdir(parents=True, exist_ok=True)

    report, failures = Report(cache_mb), []
    for scenario in [
        s for name in names or ["main"] for s in GROUPS.get(name) or [SCENARIOS[name]]
    ]:
        count = timers or scenario.timers
        systems = contenders([n for n in scenario.systems if n in only or not only], databases)
        # Systems take turns, so that a slow spell of the machine falls on all of them.
        for name, (system, database) in [*systems.items()] * (repeat or scenario.repeat):
            stolen_before = stolen_seconds()
            try:
                figures = measure(scenario, system, count, database, cache_mb, scratch)
            except Exception:
                traceback.print_exc()
                failures.append(f"{scenario.name} on {name}")
                continue
            summary = ", ".join(f"{number_text(value)} {key}" for key, value in figures.items())
            stolen = stolen_seconds() - stolen_before
            click.echo(f"{scenario.name} on {name}: {summary} ({stolen:.1f} s stolen)", err=True)
            report.add(scenario, count, name, system.includes, figures)
            report.write(output)

    if report.scenarios:
        report.plot(output / "results.svg")
        click.echo(f"\n{report.markdown()}\nWritten to {output}/")
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


def stolen_seconds():
    """CPU time that a hypervisor has given to others. A run with much of it is too slow."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def measure(scenario, kind, count, database, cache_mb, scratch):
    for patience in (1, 2, 4, 8):
        gc.collect()
        try:
            with (
                tempfile.TemporaryDirectory(prefix="bench-", dir=scratch) as directory,
                kind(Path(directory), scenario.database, database, cache_mb, patience) as system,
            ):
                system.open()
                return scenario.run(system, min(count, kind.most_timers))
        except Overrun:
            click.echo(
                f"{scenario.name} on {kind.name}: needs longer to store its timers", err=True
            )
    raise Overrun


main(prog_name="python -m benchmarks")
