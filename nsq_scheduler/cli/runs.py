"""`runs`, `retry` and `dismiss`."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, get_args

import click
import msgspec
from msgspec import Raw, Struct

from ..client.api import Api
from ..client.runs import Run, Verb, as_fields, by_hand, run_listing, select
from ..model.shapes import RunStateName
from .options import F, given_flags, json_flag, together
from .remote import complete_id, limit_flag, print_listing, run_state, through_api
from .text import count, print_json, print_table, when
from .times import time_flag

_HEADINGS = ("RUN", "TIMER", "STATE", "DUE", "ATTEMPTS", "NEXT", "TARGET", "ERROR")


class _Group(Struct):
    target: str | None
    path: str | None
    error: str
    count: int
    last_at: datetime
    held_until: datetime | None


def _filter_flags(command: F) -> F:
    return together(
        click.option("--timer", metavar="ID", shell_complete=complete_id, help="Of this timer."),
        click.option("--tag", help="Of timers with this tag."),
        click.option("--prefix", help="Of timers whose id begins like this."),
        click.option("--target", help="A host:port, script or task."),
        click.option("--path", help="Of the URL, without its query."),
        click.option("--error", help="With exactly this error."),
        time_flag("--since", "That last ended an attempt since a time, a date, or as in 2h."),
        time_flag("--until", "The same. Times are in UTC unless they say."),
    )(command)


@click.command()
@click.option(
    "--state", type=click.Choice((*get_args(RunStateName), "retrying"), case_sensitive=False)
)
@_filter_flags
@click.option("--group", is_flag=True, help="Count failed or retrying runs by target and error.")
@limit_flag()
@json_flag
@through_api
def runs(api: Api, group: bool, limit: int | None, as_json: bool, **flags: Any) -> None:
    """List runs, newest first."""
    filters = given_flags(flags, *flags)
    if group:
        groups = api.get("/api/runs/groups", dict[str, list[Raw]], **as_fields(filters))["groups"]
        _print_groups(groups[:limit], filters.get("state", "failed"), as_json)
    else:
        listing = partial(run_listing, filters)
        print_listing(api, listing, limit, as_json, _HEADINGS, _row, "No runs match.")


def _by_hand_flags(*states: str) -> Callable[[F], F]:
    return together(
        click.argument("run_id", type=click.IntRange(1), required=False),
        click.option("--state", type=click.Choice(states, False), help="[default: failed]"),
        _filter_flags,
        click.option("--dry-run", is_flag=True, help="Count them, and change nothing."),
        json_flag,
    )


@click.command()
@_by_hand_flags("failed", "retrying")
@through_api
def retry(api: Api, **flags: Any) -> None:
    """Give failed runs their attempts again.

    Name one by RUN_ID, or many by the filters. With `--state retrying`, runs that wait for their
    next attempt make it now, and a hold on their key ends.
    """
    _by_hand(api, "retry", "Retrying", **flags)


@click.command()
@_by_hand_flags("failed", "retrying", "waiting", "queued", "running")
@through_api
def dismiss(api: Api, **flags: Any) -> None:
    """Clear failed runs, or give up and stop open ones.

    Name one by RUN_ID, or many by the filters. `--timer ID --state waiting` also drops the rest of
    a backfill.
    """
    _by_hand(api, "dismiss", "Dismissed", **flags)


def _by_hand(
    api: Api, verb: Verb, done: str, run_id: int | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    filters = given_flags(flags, *flags)
    if run_id and (filters or dry_run):
        raise click.UsageError("RUN_ID goes with no filter, and not with --dry-run")
    if not (run_id or filters):
        raise click.UsageError("give a RUN_ID or a filter; `--state failed` means all")
    number = select(api, verb, filters).count if dry_run else by_hand(api, verb, run_id, filters)
    if as_json:
        print_json({"count": number})
    elif number:
        click.echo(f"{f'Would {verb}' if dry_run else done} {count(number, 'run')}.")
    else:
        hint = "" if "state" in filters else " Those that are still trying need --state retrying."
        click.echo(f"No {filters.get('state', 'failed')} run matches.{hint}")


def _row(run: Run) -> tuple[object, ...]:
    return (
        *(run.id, run.timer_id, run_state(run), when(run.due_at)),
        *(run.attempts, when(run.held_until or run.next_attempt_at)),
        *((run.target or run.type) + (run.path or ""), run.held_because or run.error or ""),
    )


def _print_groups(texts: list[Raw], state: str, as_json: bool) -> None:
    if as_json:
        print_json(texts)
    elif not texts:
        click.echo(f"No {state} run matches.", err=True)
    else:
        groups = [msgspec.json.decode(text, type=_Group) for text in texts]
        print_table(
            ("RUNS", "TARGET", "PATH", "LAST", "HELD UNTIL", "ERROR"),
            (
                (
                    *(f"{g.count:,}", g.target or "-", g.path or "-"),
                    *(when(g.last_at), when(g.held_until), g.error),
                )
                for g in groups
            ),
        )
