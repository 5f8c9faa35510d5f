"""Output for people and for scripts."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import TypeVar

import click
import msgspec

T = TypeVar("T")

AGAIN_SAME_DAY = "That is the day of its last fire, so it fires again that day."

#: Up to this many items take less time than loading a progress bar would.
_FEW = 2000

_COLOURS = {
    "scheduled": "green",
    "succeeded": "green",
    "paused": "yellow",
    "failed": "red",
    "done": "dim",
    "cancelled": "dim",
}


def plain(text: str) -> str:
    """Spell out control characters, so that an id or a payload cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}Z" if time else "-"


def when_and_how_far(time: datetime | None) -> str:
    if time is None:
        return "-"
    seconds = (time - datetime.now(UTC)).total_seconds()
    units = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))
    unit, size = next((each for each in units if abs(seconds) >= 1.5 * each[1]), units[-1])
    span = f"{round(abs(seconds) / size)}{unit}"
    return f"{when(time)} ({f'in {span}' if seconds > 0 else f'{span} ago'})"


def print_json(value: object) -> None:
    """Raw parts keep their key order and every digit."""
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def print_array(texts: Iterable[msgspec.Raw]) -> None:
    """As they come. If the listing breaks off, the array stays open and no parser takes it."""
    out, before = sys.stdout.buffer, b"[\n"
    for text in texts:
        out.write(before + bytes(text))
        before = b",\n"
    out.write(b"[]\n" if before == b"[\n" else b"\n]\n")


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """On a terminal long cells fold. Anywhere else each row is one line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    if not console.is_terminal:
        console.width = 1 << 24
    table = Table(box=None, pad_edge=False, show_header=bool(headings), header_style="bold")
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    for heading in headings or [""] * len(cells[0]):
        table.add_column(heading, overflow="fold")
    for row in cells:
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    with console.capture() as drawn:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def tracked(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """Show progress on stderr, if that is a terminal and there are many items."""
    rest = iter(items)
    yield from islice(rest, _FEW if sys.stderr.isatty() else None)
    for following in rest:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            yield from bar.track(chain([following], rest), total, _FEW, description=doing)
