"""Names the pauses that a resume by tag would lift, though that tag did not make them."""

import sys

import click

from ...client.api import Api
from ...client.tags import Pause, pause_listing
from ..text import count, plain, when

MOST_NAMED = 50


def confirm_resume(api: Api, tag: str, yes: bool) -> None:
    """On a terminal it asks, and asks again about any pause that was set meanwhile."""
    named: set[Pause] = set()
    listing = pause_listing(tag)
    while pauses := [pause for pause in listing.decode(api.items(listing)) if pause not in named]:
        number = count(len(pauses), "timer")
        lines = [f"This also lifts the pause of {number} not paused by this tag alone:"]
        lines += (f"  {plain(_describe(pause))}" for pause in pauses[:MOST_NAMED])
        if len(pauses) > MOST_NAMED:
            lines.append(f"  and {len(pauses) - MOST_NAMED:,} more")
        click.echo("\n".join(lines), err=True)
        if yes or not sys.stdin.isatty():
            return
        click.confirm("Resume them all?", abort=True, err=True)
        named.update(pauses)


def _describe(pause: Pause) -> str:
    words = (
        f"{pause.id}, paused {when(pause.at) if pause.at else 'long ago'}",
        pause.by and f" by {pause.by}",
        pause.tag and f" with the tag {pause.tag}",
        pause.reason and f": {pause.reason}",
    )
    return "".join(filter(None, words))
