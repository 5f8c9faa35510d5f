"""The command that removes what is stored of timers."""

import time

import click

from ...client.api import Api
from ...client.encoding import given
from ...client.tags import is_erasing
from ..options import json_flag
from ..remote import through_api
from ..text import plain
from .writing import apply_one, id_or_tag

LOOK_EVERY_SECONDS = 0.2


@click.command()
@id_or_tag
@json_flag
@through_api
def erase(api: Api, id: str | None, tag: str | None, as_json: bool) -> None:
    """Cancel a timer, and remove its payload, history and runs for good.

    It needs an admin token. With --tag it waits until every timer is erased. It cannot reach
    backups, the database's own logs, or messages that were published already.
    """
    apply_one(api, given(type="erase", id=id, tag=tag), as_json)
    while tag and is_erasing(api, tag):
        time.sleep(LOOK_EVERY_SECONDS)
    if not as_json:
        click.echo(plain(f"Erased every timer tagged {tag}" if tag else f"Erased {id}"))
