"""Reads a file of start commands, in JSON Lines, JSON or YAML, as exact JSON texts."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO, NamedTuple

import msgspec
from msgspec import Raw

from ...errors import Invalid

read_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_read_raw = msgspec.json.Decoder(Raw).decode


class Entry(NamedTuple):
    line: int
    text: bytes


class Unreadable(Invalid):
    """A fault after which the rest of the file cannot be trusted."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__("", message)
        self.line = line


def read_entries(file: IO[bytes], name: str) -> Iterator[Entry]:
    """JSON Lines is read a line at a time, and the other two whole. Raises Unreadable."""
    lines = _numbered(file)
    first = next((entry for entry in lines if entry.text.strip()), None)
    if first is None:
        raise Unreadable(1, "the file is empty; write [] if that is meant")
    rest = chain([first], lines)
    opening, suffix = first.text.lstrip()[:1], PurePath(name).suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".ndjson")
    if suffix in (".yaml", ".yml") or not (is_json or opening in b"[{"):
        from .yaml_entries import read_yaml

        return read_yaml(_whole(first, rest))
    if _is_command(first.text) or (opening != b"[" and suffix in (".jsonl", ".ndjson")):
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
    column = len(text[:place].rpartition(b"\n")[2].decode(errors="ignore")) + 1
    return Unreadable(
        text.count(b"\n", 0, place) + 1, f"not valid JSON at column {column}: {cause}"
    )
