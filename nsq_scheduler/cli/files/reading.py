"""Reads files of start commands, in JSON Lines, JSON or YAML, as exact JSON texts."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path, PurePath
from typing import IO

import click
import msgspec
from msgspec import Raw

from ...errors import SchedulerError
from .entry import EMPTY_FILE, ODD_SPACE, Entry, Unreadable, odd_space_cause, read_fields

YAML_SUFFIXES = (".yaml", ".yml")
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SUFFIXES = (*YAML_SUFFIXES, ".json", *_LINES_SUFFIXES)

_read_raw = msgspec.json.Decoder(Raw).decode

paths_argument = click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, allow_dash=True),
)


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Each file once. A folder stands for the files of timers in it, at any depth."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = list(_files_in(path)) if path.is_dir() else [path]
        if not found:  # With --prune it would cancel every timer.
            raise SchedulerError(f"{path} has no file that ends in {', '.join(_SUFFIXES)}")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _files_in(folder: Path) -> Iterator[Path]:
    # Not rglob, which silently passes over a folder that it may not read, or that is a link.
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _files_in(path)
        elif path.suffix.lower() in _SUFFIXES:
            yield path


def read_entries(file: IO[bytes], name: str) -> Iterator[Entry | Unreadable]:
    """JSON Lines is read a line at a time, and the other two whole. Raises Unreadable."""
    lines = _numbered(file)
    first = next((entry for entry in lines if entry.text.strip()), None)
    if first is None:
        raise Unreadable(1, EMPTY_FILE)
    if first.text.startswith(b"```"):
        raise Unreadable(first.line, "this is Markdown; remove the lines that begin with ```")
    rest = chain([first], lines)
    opening, suffix = first.text.lstrip()[:1], PurePath(name).suffix.lower()
    if suffix in YAML_SUFFIXES or not (suffix in _SUFFIXES or opening in b"[{"):
        from .yaml_reading import read_yaml

        return read_yaml(_whole(first, rest))
    if _is_command(first.text) or (opening != b"[" and suffix in _LINES_SUFFIXES):
        return (entry for entry in rest if entry.text.strip())
    return _read_json(_whole(first, rest))


def _numbered(file: IO[bytes]) -> Iterator[Entry]:
    for number, line in enumerate(file, 1):
        try:
            line.decode()
        except UnicodeDecodeError:
            raise Unreadable(number, "this is not UTF-8; save the file as UTF-8") from None
        yield Entry(number, line.removeprefix(BOM_UTF8))


def _whole(first: Entry, lines: Iterable[Entry]) -> bytes:
    return b"\n" * (first.line - 1) + b"".join(entry.text for entry in lines)


def _is_command(line: bytes) -> bool:
    try:
        return "timers" not in read_fields(line)
    except (msgspec.DecodeError, RecursionError):
        return False


def _read_json(document: bytes) -> Iterator[Entry]:
    """One command, an array of them, or an object with only `timers`."""
    try:
        top = _read_raw(document)
    except (msgspec.DecodeError, RecursionError) as error:
        raise json_fault(document, error) from None
    if bytes(top).startswith(b"{") and (fields := read_fields(top)).keys() == {"timers"}:
        top = fields["timers"]
    texts = msgspec.json.decode(top, type=list[Raw]) if bytes(top).startswith(b"[") else [top]
    line, place = 1, 0
    for text in map(bytes, texts):
        found = document.index(text, place)
        line += document.count(b"\n", place, found)
        yield Entry(line, text)
        line, place = line + text.count(b"\n"), found + len(text)


def json_fault(text: bytes, error: Exception) -> Unreadable:
    """msgspec's complaint, with its byte offset as a line and a column."""
    if isinstance(error, RecursionError):
        return Unreadable(1, "nested too deeply")
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
    cause, place = (found[1], int(found[2])) if found else ("it ends too soon", len(text.rstrip()))
    if text[place : place + 1] in (b"/", b"#"):
        cause = "JSON has no comments; YAML does"
    elif space := re.match(ODD_SPACE, text[place : place + 4].decode(errors="ignore")):
        cause = odd_space_cause(space[0])
    column = len(text[:place].rpartition(b"\n")[2].decode(errors="ignore")) + 1
    return Unreadable(
        text.count(b"\n", 0, place) + 1, f"not valid JSON at column {column}: {cause}"
    )
