"""`export`: every live timer as a start command."""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import IO

import click

from ...client.api import Api
from ...errors import SchedulerError
from ..remote import through_api
from ..text import count, progress_bars

#: Not JSON, so that `apply` refuses whatever came before it.
INCOMPLETE = b"\nEXPORT INCOMPLETE\n"


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write this file, which appears only once it is whole.",
)
@through_api
def export(api: Api, output: Path | None) -> None:
    """Write every live timer as JSON Lines, secrets included.

    `apply` reads it back with next times, counts and pauses: that is the backup, and the way from
    one store to another.
    """
    if output is None or str(output) == "-":
        stdout = sys.stdout.buffer
        try:
            _copy(api, stdout)
        except (SchedulerError, KeyboardInterrupt):
            stdout.write(INCOMPLETE)
            raise
        return
    if output.exists() and not output.is_file():
        raise click.BadParameter("is not a regular file; redirect stdout", param_hint="--output")
    output = output.resolve()
    if not os.access(output.parent, os.W_OK):
        raise click.BadParameter(f"cannot write in {output.parent}", param_hint="--output")
    with tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as directory:
        draft = Path(directory, "draft")
        draft.touch(0o600)
        with draft.open("wb") as file:
            total = _copy(api, file)
            os.fsync(file)
        draft.replace(output)
    click.echo(f"Exported {count(total, 'timer')} to {output}", err=True)


def _copy(api: Api, out: IO[bytes]) -> int:
    total = 0
    # Only for a file: a terminal, or the end of a pipe, is using the screen.
    with (
        progress_bars(shown=out.seekable() and not out.isatty()) as bars,
        closing(api.export()) as chunks,
    ):
        bar = bars.add_task("Exporting", total=None)
        for chunk in chunks:
            out.write(chunk)
            total += chunk.count(b"\n")
            bars.update(bar, completed=total)
    out.flush()
    return total
