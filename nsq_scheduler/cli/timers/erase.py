"""The command that removes what is stored of timers."""

import time

import click

from ...client.api import Api
from ...client.encoding import given
from ...client.tags import is_erasing
from ..options import json_flag
from ..remote import complete_id, through_api
from ..text import plain
from .writing import apply_one

LOOK_EVERY_SECONDS = 0.2


@click.command()
@click.argument("id", required=False, shell_complete=complete_id)
@click.option("--tag", help="Every timer with this tag, instead of one ID.")
@json_flag
@through_api
def erase(api: Api, id: str | None, tag: str | None, as_json: bool) -> None:
    """Cancel a timer, and remove its payload, history and runs for good.

    It needs an admin token. With --tag it waits until every timer is erased. It cannot reach
    backups, the database's own logs, or messages that were published already.
    """
    if (id is None) == (tag is None):
        raise click.UsageError("give either an ID or --tag")
    apply_one(api, given(type="erase", id=id, tag=tag), as_json)
    while tag and is_erasing(api, tag):
        time.sleep(LOOK_EVERY_SECONDS)
    if not as_json:
        click.echo(plain(f"Erased every timer tagged {tag}" if tag else f"Erased {id}"))
