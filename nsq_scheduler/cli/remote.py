"""What the commands that go through the API share."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import wraps
from itertools import islice
from typing import Any, TypeVar

import click

from ..client.api import DEFAULT_URL, PAGE, Api, Listing, timer_listing
from ..client.runs import Run
from ..errors import SchedulerError
from .options import F
from .text import print_array, print_table

T = TypeVar("T")

TIMEOUT_SECONDS = 60
TABLE_ROWS = 50


def through_api(command: Callable[..., None]) -> Callable[..., None]:
    """Add --url, and hand the command an `Api`."""

    @click.option(
        "--url",
        envvar="SCHEDULER_URL",
        default=DEFAULT_URL,
        show_default=True,
        show_envvar=True,
        help="The daemon. Its token comes from API_TOKEN.",
    )
    @wraps(command)
    def connected(url: str, **options: Any) -> None:
        with closing(Api(url, os.environ.get("API_TOKEN"), TIMEOUT_SECONDS)) as api:
            command(api, **options)

    return connected


def limit_flag(most: int | None = None) -> Callable[[F], F]:
    help = f"[default: {TABLE_ROWS}; all with --json]"
    return click.option("--limit", type=click.IntRange(1, most), help=help)


def print_listing(
    api: Api,
    in_pages_of: Callable[[int], Listing[T]],
    limit: int | None,
    as_json: bool,
    headings: Sequence[str],
    row: Callable[[T], Sequence[object]],
    if_none: str,
) -> None:
    if as_json:
        print_array(islice(api.items(in_pages_of(limit or PAGE)), limit))
        return
    limit = limit or TABLE_ROWS
    listing = in_pages_of(limit + 1)
    if found := listing.decode(islice(api.items(listing), limit + 1)):
        print_table(headings, map(row, found[:limit]))
    else:
        click.echo(if_none, err=True)
    if len(found) > limit:
        click.echo(f"These are the first {limit}. Raise --limit, or filter.", err=True)


def complete_id(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    url = ctx.params.get("url") or DEFAULT_URL
    with suppress(SchedulerError), closing(Api(url, os.environ.get("API_TOKEN"), 1)) as api:
        listing = timer_listing(100, prefix=typed)
        texts, _ = api.page(listing)
        return [timer.id for timer in listing.decode(texts) if timer.id.isprintable()]
    return []


def run_state(run: Run) -> str:
    if run.state == "waiting" and run.retrying:
        return "held" if run.held_until and not run.attempts else "retrying"
    return "stopping" if run.stopping else run.state
