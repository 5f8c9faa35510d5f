"""`apply`: make the store match a file of timers."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import IO

import click
import msgspec
from rich.progress import Progress

from ...client.api import REQUEST_BYTES, Api
from ...client.encoding import encode, groups
from ...client.replies import Reply, Timer
from ...errors import Invalid, SchedulerError, Unavailable
from ..options import json_flag
from ..remote import through_api
from ..text import count, plain, print_json, progress_bars
from .entries import Unreadable, read_entries
from .plan import Plan

#: Faults, and names of timers, are listed up to this many.
MAX_LISTED = 20
REQUESTS = 2


class _Tally:
    """How many timers met each outcome, and the first few of them."""

    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys(("applied", "unchanged", "pruned"), 0))
        self.faults: list[tuple[int, str]] = []
        self.named: list[tuple[str, str]] = []

    def note(self, outcome: str, timer_id: str) -> None:
        self.counts[outcome] += 1
        if outcome != "unchanged" and self.counts[outcome] <= MAX_LISTED:
            self.named.append((outcome, timer_id))

    def fault(self, line: int, message: str) -> None:
        self.counts["rejected"] += 1
        self.faults = sorted([*self.faults, (line, message)])[:MAX_LISTED]


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option("--prune", metavar="TAG", help="Cancel live timers with this tag that FILE lacks.")
@json_flag
@through_api
def apply(api: Api, file: IO[bytes], dry_run: bool, prune: str | None, as_json: bool) -> None:
    """Start the timers in a YAML, JSON or JSON Lines file.

    The whole file is checked before anything changes. It is safe to repeat. FILE may be - for
    stdin.
    """
    if prune == "":  # An unset shell variable; as a filter it would match every timer.
        raise click.BadParameter("the tag is empty", param_hint="--prune")
    name, tally = getattr(file, "name", "<stdin>"), _Tally()
    with closing(Plan()) as plan, progress_bars() as bars:
        _read(file, name, plan, tally, bars)
        _start(api, plan, tally, bars, dry_run=True)
        outcome = "nothing was changed"
        if not (dry_run or tally.faults):
            tally, outcome = _Tally(), "the other timers were applied, and none was pruned"
            try:
                _start(api, plan, tally, bars, dry_run=False)
            except Unavailable as error:
                raise Unavailable(f"{error}; part of the file may be applied: run again") from None
        if prune and not tally.faults:
            _prune(api, plan, prune, tally, dry_run)
    for line, message in tally.faults:
        click.echo(plain(f"{name}:{line}: {message}"), err=True)
    if tally.faults:
        raise SchedulerError(f"{count(tally.counts['rejected'], 'fault')} in {name}; {outcome}")
    _report(tally, dry_run, as_json)


def _read(file: IO[bytes], name: str, plan: Plan, tally: _Tally, bars: Progress) -> None:
    try:
        for entry in bars.track(read_entries(file, name), description="Reading"):
            try:
                plan.add(entry)
            except Invalid as error:
                tally.fault(entry.line, str(error))
    except Unreadable as error:
        tally.fault(error.line, error.message)


def _start(api: Api, plan: Plan, tally: _Tally, bars: Progress, dry_run: bool) -> None:
    replies = _replies(api, plan.texts(), dry_run)
    tracked = bars.track(replies, plan.size, description="Checking" if dry_run else "Applying")
    for index, reply in enumerate(tracked):
        if reply.error:
            line, timer_id = plan.place(index)
            tally.fault(line, f"timer {timer_id[:200]!r}: {reply.error.as_error()}")
        else:
            tally.note(reply.status, reply.id or "")


def _prune(api: Api, plan: Plan, tag: str, tally: _Tally, dry_run: bool) -> None:
    timers = (msgspec.json.decode(text, type=Timer) for text in api.timers(tag=tag))
    cancels = (
        encode({"type": "cancel", "id": timer.id})
        for timer in timers
        if timer.state in ("scheduled", "paused") and plan.line_of(timer.id) is None
    )
    for reply in _replies(api, cancels, dry_run):
        if reply.status == "applied":
            tally.note("pruned", reply.id or "")


def _replies(api: Api, texts: Iterable[bytes], dry_run: bool) -> Iterator[Reply]:
    """In order. Several requests are under way, so that the daemon and its database both work."""
    asked: deque[Future[list[Reply]]] = deque()
    with ThreadPoolExecutor(REQUESTS) as threads:
        for group in groups(texts, REQUEST_BYTES):
            asked.append(threads.submit(api.statuses, group, dry_run))
            if len(asked) > REQUESTS:
                yield from asked.popleft().result()
        while asked:
            yield from asked.popleft().result()


def _report(tally: _Tally, dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json({"dry_run": dry_run, **tally.counts})
        return
    for outcome, timer_id in tally.named:
        click.echo(f"{outcome:8} {plain(timer_id)}")
    if unnamed := tally.counts.total() - tally.counts["unchanged"] - len(tally.named):
        click.echo(f"and {unnamed:,} more")
    summary = ", ".join(f"{number:,} {outcome}" for outcome, number in tally.counts.items())
    click.echo(f"Dry run, nothing changed. Would be: {summary}" if dry_run else summary)
