"""`history` and `backfill`: a timer's past, and firing for it."""

import click

from ...client.api import Api, timer_path
from ...client.history import Entry, history_listing
from ...client.replies import Timer
from ..options import Author, author_flags, json_flag
from ..remote import TABLE_ROWS, complete_id, limit_flag, run_state, through_api
from ..text import count, plain, print_json, print_table, when
from ..times import span_time, time_flag
from .writing import apply_one

#: All that the API gives at once, and all that a timer keeps.
MOST_ENTRIES = 1000

_WHY = {
    "outage": "one fire stood for them",
    "grace": "later than the grace",
    "overlap": "the run before was still open",
}


@click.command()
@click.argument("id", shell_complete=complete_id)
@time_flag("--since", "A time, a date, or how long ago, as in 24h.")
@time_flag("--until", "The same. Times are in UTC unless they say.")
@limit_flag(MOST_ENTRIES)
@json_flag
@through_api
def history(
    api: Api, id: str, since: str | None, until: str | None, limit: int | None, as_json: bool
) -> None:
    """Show who changed a timer, and when it fired or missed."""
    limit = limit or (MOST_ENTRIES if as_json else TABLE_ROWS)
    listing = history_listing(id, since, until, limit)
    texts, cursor = api.page(listing)
    if as_json:
        print_json(texts)
    elif not texts:
        click.echo("Nothing is recorded for that time.", err=True)
    else:
        rows = ((when(e.at), e.kind, _who(e), _details(e)) for e in listing.decode(texts))
        print_table(("AT", "WHAT", "BY", "DETAILS"), rows)
        if cursor:
            click.echo(f"These are the latest {limit}. Raise --limit, or give --until.", err=True)


@click.command()
@click.argument("id", shell_complete=complete_id)
@click.option("--from", "since", required=True, metavar="TIME", help="Or how long ago, as in 7d.")
@click.option("--to", "until", metavar="TIME", help="A date means all of that day.  [default: now]")
@click.option("--dry-run", is_flag=True, help="List the times, and fire nothing.")
@author_flags
@json_flag
@through_api
def backfill(
    api: Api, id: str, since: str, until: str | None, dry_run: bool, author: Author, as_json: bool
) -> None:
    """Fire a timer for each of its times in a past span.

    A time without an offset is in the timer's zone.

    \b
    nsq-scheduler backfill nightly --from 2027-03-01 --to 2027-03-07
    """
    zone = (api.get(timer_path(id), Timer).schedule or {}).get("timezone", "UTC")
    span = {"from": span_time(since, "--from", zone), "to": span_time(until or "now", "--to", zone)}
    reply = apply_one(api, {"type": "trigger", "id": id} | span | author, as_json, dry_run)
    if as_json:
        return
    verb = "Would fire" if dry_run else "Firing"
    click.echo(plain(f"{verb} {id} for {count(len(reply.times), 'time')}"))
    shown = [when(each) for each in reply.times]
    if len(shown) > 10 and not dry_run:
        shown[5:-4] = ["..."]
    click.echo("\n".join(f"  {each}" for each in shown))


def _who(entry: Entry) -> str:
    way = ", ".join(filter(None, (entry.via, entry.token and f"token {entry.token}")))
    return f"{entry.by} ({way})" if entry.by and way else entry.by or way or "-"


def _details(entry: Entry) -> str:
    facts: tuple[str | None, ...]
    if entry.kind == "missed":
        span = f"{count(entry.count, 'time')} from {when(entry.since)} to {when(entry.until)}"
        facts = (span, _WHY.get(entry.why or ""))
    elif entry.kind == "fired":
        run = entry.run
        outcome = f"run {run.id} {run_state(run)}" if run else ""
        due = f"due {when(entry.due_at)}{', by hand' if entry.manual else ''}"
        facts = (due, outcome, run.error if run else None)
    else:
        parts = ", ".join(entry.changed) if entry.kind in ("started", "modified") else ""
        facts = (parts and f"changed {parts}", entry.tag and f"by tag {entry.tag}", entry.reason)
    return "; ".join(filter(None, (*facts, entry.trace_id and f"trace {entry.trace_id}")))
