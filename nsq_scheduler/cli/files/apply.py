"""`apply`: make the store match files of timers."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import tee

import click
import msgspec
from msgspec import Raw, Struct

from ...client.api import REQUEST_BYTES, Api, timer_listing
from ...client.encoding import encode, groups
from ...client.replies import Fault, Timer
from ...errors import SchedulerError, Unavailable
from ..options import Author, author_flags, json_flag
from ..remote import through_api
from ..text import plain, tracked
from . import variables
from .entry import read_fields
from .plan import Plan, Rules, Step
from .reading import paths_argument
from .report import Changes, Report

#: Requests under way at once, so that the daemon and its database both work.
REQUESTS = 3
_OVERRULED = {
    "conflict": "if_version: the timer has changed since",
    "stale": "a later command has overruled this entry",
}


class _Reply(Struct):
    type: str | None
    id: str | None
    status: str
    error: Fault | None = None
    changes: Changes | None = None


@click.command()
@paths_argument
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--prune", metavar="NAME", help="Own the entries as NAME; cancel its other timers.")
@click.option("--adopt", is_flag=True, help="Take over timers that have another owner.")
@click.option("--restore", is_flag=True, help="Read a backup: take its progress, fire what is due.")
@author_flags
@json_flag
@through_api
def apply(
    api: Api,
    paths: tuple[str, ...],
    dry_run: bool,
    prune: str | None,
    adopt: bool,
    restore: bool,
    author: Author,
    as_json: bool,
) -> None:
    """Make the store match YAML, JSON or JSON Lines files of timers.

    All entries are checked before anything changes, and it is safe to repeat. PATH is a file, a
    folder, or - for stdin.
    """
    if prune == "":  # An unset shell variable; as a filter it would match every timer.
        raise click.BadParameter("the name is empty", param_hint="--prune")
    may_only_read = dry_run and api.get("/info", dict)["token"]["access"] == "read"
    report = Report(dry_run, restore)
    with closing(Plan(Rules(not may_only_read, restore, prune, adopt, author))) as plan:
        plan.read(paths, report)
        if prune and not report.fault_count and not api.has_tag(prune):
            if not plan:
                raise SchedulerError(f"no timer has the tag {prune!r}")
            click.echo(plain(f"No timer has the tag {prune!r} yet, so none is pruned."), err=True)
        _send(api, plan, report, dry_run=True)
        report.stop_at_faults("nothing was changed")
        if not dry_run:
            report.forget("applied")
            try:
                _send(api, plan, report, dry_run=False)
            except Unavailable as error:
                raise Unavailable(f"{error}; some entries may be applied: run again") from None
            report.stop_at_faults("the other timers were applied, and none was pruned")
        if prune:
            for reply in _replies(api, _cancels(api, plan, report), dry_run):
                if reply.status == "applied":
                    report.note("pruned", reply.id or "")
    if may_only_read:
        click.echo("The token may only read, so secrets were not compared.", err=True)
    (report.print_json if as_json else report.print_text)()


def _send(api: Api, plan: Plan, report: Report, dry_run: bool) -> None:
    """The steps that a dry run finds to change nothing are not sent again."""
    steps, ahead = tee(plan)
    replies = _replies(api, (step.command for step in ahead), dry_run)
    doing = "Checking" if dry_run else "Applying"
    for reply, step in zip(tracked(replies, doing, len(plan)), steps, strict=True):
        outcome, changes = reply.status, reply.changes
        if fault := str(reply.error.as_error()) if reply.error else _OVERRULED.get(outcome):
            report.fault(step.file, step.line, step.explain(fault))
        elif step.keep and changes and _was_live(changes):
            if "owner" in changes and plan.rules.owner:
                plan.take_only(step)
                report.note("taken", step.id, {"owner": changes["owner"]})
            else:
                plan.drop(step)
                report.note("unchanged", step.id)
        elif reply.type == "start":  # Those that are only taken have been noted.
            if changes and not (changes := _without_secrets(changes, step)):
                outcome = "unchanged"
            if outcome != "applied":
                plan.drop(step)
            report.note(outcome, step.id, changes)


def _was_live(changes: Changes) -> bool:
    return "state" not in changes or changes["state"][1] == Raw(b'"cancelled"')


def _without_secrets(changes: Changes, step: Step) -> Changes:
    """The daemon masks headers. It cannot know which part of a URL is secret, now or before."""
    if step.template and "action.url" in changes:
        written = read_fields(step.template).get("url", Raw())
        if variables.hides_the_address(written):
            del changes["action.url"]  # A stand-in was sent.
        elif b"${" in bytes(written):
            changes["action.url"] = (Raw(b'"***"'), written)
    return changes


def _cancels(api: Api, plan: Plan, report: Report) -> Iterator[bytes]:
    """For the owner's timers that are in no file. Each has the owner's name as a tag."""
    owner, author = plan.rules.owner, plan.rules.author
    for text in api.items(timer_listing(tag=owner)):
        timer = msgspec.json.decode(text, type=Timer)
        # A finished timer needs its cancel too, but only one: each delays its purge.
        if timer.state == "cancelled" or timer.released or plan.has(timer.id):
            continue
        if timer.owner == owner:
            cancel = {"type": "cancel", "id": timer.id, "if_version": timer.version}
            yield encode(cancel | {"reason": "no longer in the files"} | author)
        else:
            report.note("left", timer.id)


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
