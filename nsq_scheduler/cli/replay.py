"""`replay`."""

from typing import Any

import click

from ..client import replay as calls
from ..client.api import Api
from .options import given_flags, json_flag
from .remote import through_api
from .text import count, print_json
from .times import span_time


@click.command()
@click.option("--since", required=True, metavar="TIME", help="A time, a date, or how long ago.")
@click.option("--until", metavar="TIME", help="Times are in UTC unless they say.  [default: now]")
@click.option("--topic", help="Only the messages for this topic.")
@click.option("--tag", help="Of timers with this tag.")
@click.option("--prefix", help="Of timers whose id begins like this.")
@click.option("--dry-run", is_flag=True, help="Count them, and publish nothing.")
@json_flag
@through_api
def replay(
    api: Api, since: str, until: str | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Publish again what fired in a span of time, as after an nsqd was killed.

    Each message has the fire_id that it had. Ctrl-C stops it.
    """
    span = {
        "since": span_time(since, "--since"),
        "until": span_time(until or "now", "--until"),
    }
    done = calls.replay(api, span | given_flags(flags, *flags), dry_run)
    if as_json:
        print_json(done)
        return
    click.echo(f"{'Would replay' if dry_run else 'Replayed'} {count(done.count, 'fire')}.")
    if done.skipped:
        why = "the timer has been started again or given another action since"
        click.echo(f"Skipped {count(done.skipped, 'fire')}: {why}.")
