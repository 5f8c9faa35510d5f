"""Runs the fault suite and prints its figures. Exits 1 if a guarantee was broken."""

import gc
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import msgspec

from . import checker
from .rig import DATABASES, Rig
from .run import idle_start_up_delay, run
from .timing import Timing

#: A shorter freeze could be ended by the thaw rather than by a takeover.
FREEZE_PROMISE = 15_000


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", default=1, help="Chooses the faults and the timers.")
@click.option("--faults", default=20, type=click.IntRange(1))
@click.option("--timers", default=50_000, type=click.IntRange(1), help="At least this many.")
@click.option("--longest", default=16.0, type=click.FloatRange(1), help="Of a freeze, in seconds.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder for logs and record.")
@click.option(
    "--database",
    default="mariadb",
    type=click.Choice(DATABASES),
    help="Galera has three nodes, and every other fault kills the writer.",
)
@click.option("--nsqds", default=3, type=click.IntRange(2), help="How many nsqd.")
@click.option("--table", is_flag=True, help="Send half of the commands through a command table.")
@click.option("--only", multiple=True, metavar="KIND", help="Inject no other kind of fault.")
def main(seed, faults, timers, longest, keep, database, nsqds, table, only):
    gc.disable()  # A pass over millions of records would stall the proxies.
    sys.setswitchinterval(0.0005)  # They are threads, and each hop waits for the GIL.
    began = time.monotonic()

    def progress(record):
        line = f"{len(record.faults)}/{faults} {record.faults[-1].kind}"
        print(f"{time.monotonic() - began:5.0f} s  {line}", file=sys.stderr)

    with (
        tempfile.TemporaryDirectory(prefix="chaos-") as scratch,
        Rig(keep or scratch, database, nsqds, table) as rig,
    ):
        rig.start()
        record = run(rig, seed, faults, timers, longest, only, progress)
        start_up = idle_start_up_delay(rig)
        tracebacks = sum(daemon.log.count("Traceback") for daemon in rig.daemons)
    if keep:
        (keep / "record.json").write_bytes(msgspec.json.encode(record))

    bus = f"{nsqds} nsqd" if rig.bus_is_durable else f"{nsqds} stand-in nsqd, never restarted"
    print(f"seed {seed}, {time.monotonic() - began:.0f} s, three daemons, {database}, {bus}")
    counts = checker.check(record)
    _table("Sent and received", _traffic(record))
    _table(f"{len(record.faults)} faults", sorted(Counter(f.kind for f in record.faults).items()))
    violations = [(name, counts[name]) for name in checker.VIOLATIONS]
    _table("Must be zero", [*violations, ("tracebacks in the daemons' logs", tracebacks)])
    _table("Allowed", [(name, counts[name]) for name in checker.ALLOWED])
    _timings(Timing(record), start_up)
    passed = checker.passed(counts) and not tracebacks
    print("\nPASSED" if passed else "\nFAILED")
    sys.exit(0 if passed else 1)


def _traffic(record):
    return [
        ("timers", len(record.timers)),
        ("modifies", sum(timer.modify is not None for timer in record.timers)),
        ("cancels", sum(timer.cancel is not None for timer in record.timers)),
        ("pauses", sum(timer.pause is not None for timer in record.timers)),
        ("fires", sum(len(timer.fires) for timer in record.timers)),
    ]


def _table(title, rows):
    print(f"\n{title}")
    for name, count in rows:
        print(f"  {name:<70}{count:>10,}")


def _timings(timing, start_up):
    print(f"\n{'Seconds':<42}{'cases':>10}{'median':>10}{'worst':>10}{'promised':>10}")
    for name, waits, promise in (
        ("takeover after a kill", timing.takeovers("kill"), 5000),
        ("other timers wait after a freeze", timing.stoppages("freeze"), 5000),
        ("takeover after a freeze", timing.takeovers("freeze", FREEZE_PROMISE), FREEZE_PROMISE),
        ("work resumes after the database's return", timing.resumptions("kill database"), 3000),
        ("work resumes after nsqd's return", timing.resumptions("restart nsqd"), 3000),
        ("timers wait after an idle nsqd exits", timing.stoppages("stop idle nsqd"), 1000),
        ("first fire after an idle start-up", [start_up], 1000),
    ):
        if waits:
            figures = (statistics.median(waits), max(waits), promise)
            cells = "".join(f"{figure / 1000:>10.2f}" for figure in figures)
            print(f"  {name:<40}{len(waits):>10}{cells}{'  MISSED' * (max(waits) > promise)}")


main()
