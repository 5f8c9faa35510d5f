"""`export`: the live timers as a backup, or as a file to edit and apply."""

import os
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import click
import msgspec

from ...client.api import Api
from ...errors import SchedulerError
from ..remote import through_api
from ..text import count, tracked
from . import variables
from .entry import read_fields
from .reading import YAML_SUFFIXES

#: Neither JSON nor a timer, so that `apply` refuses whatever came before it.
INCOMPLETE = b"\nEXPORT INCOMPLETE\n"


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write this file, which appears only once it is whole. YAML if its name says so.",
)
@click.option("--definitions", is_flag=True, help="Leave out progress: a file to edit and apply.")
@click.option("--tag", help="Only the timers with this tag.")
@through_api
def export(api: Api, output: Path | None, definitions: bool, tag: str | None) -> None:
    """Write every live timer as JSON Lines, secrets included.

    `apply --restore` reads it back with next times, counts and pauses: that is the backup, and the
    way from one store to another.
    """
    if tag == "":  # An unset shell variable.
        raise click.BadParameter("the tag is empty", param_hint="--tag")
    if tag and not api.has_tag(tag):
        raise SchedulerError(f"no timer has the tag {tag!r}")
    with closing(_lines(api.export(tag=tag))) as lines:
        entries = map(_definition, lines) if definitions else lines
        if output is None or str(output) == "-":
            _print(entries)
        else:
            total = _save(tracked(entries, "Exporting"), output)
            click.echo(f"Exported {count(total, 'timer')} to {output}", err=True)


def _lines(chunks: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    rest = b""
    with closing(chunks):
        for chunk in chunks:
            *whole, rest = (rest + chunk).split(b"\n")
            yield from whole


def _definition(line: bytes) -> bytes:
    fields: dict[str, Any] = read_fields(line)
    del fields["type"], fields["restore"]
    fields.pop("owner", None)
    return msgspec.json.encode(fields | {"action": variables.escape(fields["action"])})


def _print(entries: Iterator[bytes]) -> None:
    try:
        _write(entries, sys.stdout.buffer, as_yaml=False)
    except (SchedulerError, KeyboardInterrupt):
        sys.stdout.buffer.write(INCOMPLETE)
        raise


def _save(entries: Iterable[bytes], output: Path) -> int:
    if output.exists() and not output.is_file():
        raise click.BadParameter("is not a regular file; redirect stdout", param_hint="--output")
    as_yaml, output = output.suffix.lower() in YAML_SUFFIXES, output.resolve()
    if not os.access(output.parent, os.W_OK):
        raise click.BadParameter(f"cannot write in {output.parent}", param_hint="--output")
    with tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as directory:
        draft = Path(directory, "draft")
        draft.touch(0o600)
        with draft.open("wb") as file:
            total = _write(entries, file, as_yaml)
            if not total:
                file.write(b"[]\n")  # `apply` refuses an empty file.
            file.flush()
            os.fsync(file)
        draft.replace(output)
    return total


def _write(entries: Iterable[bytes], out: IO[bytes], as_yaml: bool) -> int:
    if as_yaml:
        from .yaml_writing import yaml_entry

        entries = map(yaml_entry, entries)
    total = 0
    for entry in entries:
        out.write(entry + b"\n")
        total += 1
    out.flush()
    return total
