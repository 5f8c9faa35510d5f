"""`apply`: make the store match files of timers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import tee
from pathlib import Path

import click
import msgspec
from msgspec import Raw, Struct

from ...client.api import REQUEST_BYTES, Api
from ...client.encoding import encode, groups
from ...client.replies import Fault
from ...errors import Invalid, SchedulerError, Unavailable
from ..options import Author, author_flags, json_flag
from ..remote import through_api
from ..text import count, plain, tracked
from . import variables
from .entry import Unreadable, read_fields
from .plan import Plan, Rules, Step
from .reading import find_files, read_entries
from .report import Changes, Report

#: Requests under way at once, so that the daemon and its database both work.
REQUESTS = 2
_OVERRULED = {
    "conflict": "if_version: the timer has changed since",
    "stale": "a later command has overruled this entry",
}


class _Reply(Struct):
    id: str | None
    status: str
    error: Fault | None = None
    changes: Changes | None = None


class _Listed(Struct):
    id: str
    state: str
    released: bool = False


@click.command()
@click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, allow_dash=True),
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--prune", metavar="TAG", help="Tag the entries, and cancel other timers with TAG.")
@click.option("--restore", is_flag=True, help="Read a backup: take its progress, fire what is due.")
@author_flags
@json_flag
@through_api
def apply(
    api: Api,
    paths: tuple[str, ...],
    dry_run: bool,
    prune: str | None,
    restore: bool,
    author: Author,
    as_json: bool,
) -> None:
    """Make the store match YAML, JSON or JSON Lines files of timers.

    All entries are checked before anything changes, and it is safe to repeat. PATH is a file, a
    folder, or - for stdin.
    """
    if prune == "":  # An unset shell variable; as a filter it would match every timer.
        raise click.BadParameter("the tag is empty", param_hint="--prune")
    report = Report(dry_run, restore)
    with closing(Plan(Rules(restore, prune, author))) as plan:
        for file in find_files(map(Path, paths)):
            _read(file, plan, report)
        if prune and not report.fault_count and not api.has_tag(prune):
            if not plan:
                raise SchedulerError(f"no timer has the tag {prune!r}")
            click.echo(plain(f"No timer has the tag {prune!r} yet, so none is pruned."), err=True)
        _send(api, plan, report, dry_run=True)
        _stop_at_faults(report, "nothing was changed")
        if not dry_run:
            report.forget("applied")
            try:
                _send(api, plan, report, dry_run=False)
            except Unavailable as error:
                raise Unavailable(f"{error}; some entries may be applied: run again") from None
            _stop_at_faults(report, "the other timers were applied, and none was pruned")
        if prune:
            for reply in _replies(api, _cancels(api, prune, plan.has, author), dry_run):
                if reply.status == "applied":
                    report.note("pruned", reply.id or "")
    (report.print_json if as_json else report.print_text)()


def _read(path: Path, plan: Plan, report: Report) -> None:
    name = "<stdin>" if str(path) == "-" else str(path)
    with click.open_file(path, "rb") as file:
        try:
            for entry in tracked(read_entries(file, name), "Reading"):
                try:
                    if isinstance(entry, Unreadable):
                        raise entry
                    plan.add(name, entry)
                except Invalid as error:
                    report.fault(name, entry.line, str(error))
        except Unreadable as error:
            report.fault(name, error.line, error.message)


def _send(api: Api, plan: Plan, report: Report, dry_run: bool) -> None:
    """A dry run settles the steps that would change nothing."""
    steps, ahead = tee(plan)
    replies = _replies(api, (step.command for step in ahead), dry_run)
    doing = "Checking" if dry_run else "Applying"
    for reply, step in zip(tracked(replies, doing, len(plan)), steps, strict=True):
        outcome, changes = reply.status, reply.changes
        if fault := str(reply.error.as_error()) if reply.error else _OVERRULED.get(outcome):
            message = variables.hide(fault, Raw(step.template))
            report.fault(step.file, step.line, f"timer {step.id[:200]!r}: {message}")
            continue
        if step.keep and changes and _is_live(changes):
            outcome, changes = "unchanged", None
        if outcome != "applied":
            plan.settle(step)
        report.note(outcome, step.id, changes and _masked(changes, step))


def _is_live(changes: Changes) -> bool:
    """Whether the timer was, before these changes."""
    return "state" not in changes or changes["state"][1] == Raw(b'"cancelled"')


def _masked(changes: Changes, step: Step) -> Changes:
    """The daemon masks headers. It cannot know which part of a URL is secret, now or before."""
    if step.template and "action.url" in changes:
        written = read_fields(step.template).get("url", Raw())
        if b"${" in bytes(written):
            changes["action.url"] = (Raw(b'"***"'), written)
    return changes


def _stop_at_faults(report: Report, outcome: str) -> None:
    if report.fault_count:
        report.print_faults()
        raise SchedulerError(f"{count(report.fault_count, 'fault')}; {outcome}")


def _cancels(
    api: Api, tag: str, is_wanted: Callable[[str], bool], author: Author
) -> Iterator[bytes]:
    for text in api.timers(tag=tag):
        timer = msgspec.json.decode(text, type=_Listed)
        # A finished timer needs its cancel too, but only one: each puts off its purge.
        if not (timer.state == "cancelled" or timer.released) and not is_wanted(timer.id):
            yield encode(
                {"type": "cancel", "id": timer.id, "reason": "no longer in the files"} | author
            )


def _replies(api: Api, texts: Iterable[bytes], dry_run: bool) -> Iterator[_Reply]:
    """In the order of the commands."""

    def ask(group: list[bytes]) -> list[_Reply]:
        return api.commands(group, _Reply, timers="false", dry_run="true" if dry_run else None)

    asked: deque[Future[list[_Reply]]] = deque()
    with ThreadPoolExecutor(REQUESTS) as threads:
        for group in groups(texts, REQUEST_BYTES):
            asked.append(threads.submit(ask, group))
            if len(asked) > REQUESTS:
                yield from asked.popleft().result()
        while asked:
            yield from asked.popleft().result()
