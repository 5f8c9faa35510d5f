"""The entries of an `apply` and what becomes of them, kept on disk so that memory stays flat."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec
from msgspec import Raw

from ...errors import Invalid
from ..options import Author
from ..text import tracked
from . import variables
from .entry import Entry, Unreadable, read_fields
from .reading import find_files, json_fault, read_entries
from .report import Report

_NULL = Raw(b"null")
_read_name = msgspec.json.Decoder(str | int).decode


@dataclass(frozen=True)
class Rules:
    """What the flags say about every entry."""

    #: If not, a stand-in takes the place of a variable that is unset.
    needs_secrets: bool
    restore: bool = False
    owner: str | None = None
    adopt: bool = False
    #: Unless the entry has its own.
    author: Author = field(default_factory=dict)


class Step(NamedTuple):
    """An entry, as the command that is sent for it."""

    number: int
    id: str
    file: str
    line: int
    command: bytes
    #: The entry said `if_exists: keep`.
    keep: bool
    #: The action as it was written, if it takes variables.
    template: bytes

    def explain(self, fault: str) -> str:
        return f"timer {self.id[:200]!r}: {variables.hide(fault, Raw(self.template))}"


class Plan:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._files: list[str] = []
        self._database = sqlite3.connect("")  # A private file that goes when it is closed.
        self._database.execute(
            "CREATE TABLE steps (id UNIQUE, file, line, command, keep, template)"
        )
        #: Whether the step with this number is still to be sent.
        self._open = bytearray(1)

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return self._open.count(1)

    def __iter__(self) -> Iterator[Step]:
        rows = self._database.execute("SELECT rowid, * FROM steps ORDER BY rowid")
        for number, timer_id, file, *rest in rows:
            if self._open[number]:
                yield Step(number, timer_id, self._files[file], *rest)

    def read(self, paths: Iterable[str], report: Report) -> None:
        for path in find_files(map(Path, paths)):
            name = "<stdin>" if str(path) == "-" else str(path)
            with click.open_file(path, "rb") as file:
                try:
                    for entry in tracked(read_entries(file, name), "Reading"):
                        try:
                            if isinstance(entry, Unreadable):
                                raise entry
                            self._add(name, entry)
                        except Invalid as error:
                            report.fault(name, entry.line, str(error))
                except Unreadable as error:
                    report.fault(name, error.line, error.message)

    def _add(self, file: str, entry: Entry) -> None:
        """Raises Invalid for what the daemon would take, but a file of timers should not hold."""
        if self._files[-1:] != [file]:
            self._files.append(file)
        timer_id, *sent = _command(entry.text, self.rules)
        try:
            row = (timer_id, len(self._files) - 1, entry.line, *sent)
            self._database.execute("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            other, line = self._place(timer_id)
            where = "" if self._files[other] == file else f" of {self._files[other]}"
            raise Invalid("id", f"{timer_id!r} is also on line {line}{where}") from None
        self._open.append(1)

    def take_only(self, step: Step) -> None:
        """Replace the step by one that gives the timer its owner, and changes nothing else."""
        rules = self.rules
        modify = {"type": "modify", "id": step.id, "owner": rules.owner, "adopt": rules.adopt}
        command = msgspec.json.encode(modify | rules.author)
        self._database.execute("UPDATE steps SET command = ? WHERE id = ?", [command, step.id])

    def drop(self, step: Step) -> None:
        """It need not be sent again."""
        self._open[step.number] = 0

    def has(self, timer_id: str) -> bool:
        return self._place(timer_id) is not None

    def _place(self, timer_id: str) -> Any:
        query = "SELECT file, line FROM steps WHERE id = ?"
        return self._database.execute(query, [timer_id]).fetchone()


def _command(text: bytes, rules: Rules) -> tuple[str, bytes, bool, bytes]:
    """The id, command, keep and template of a `Step`."""
    fields = _read_start(text)
    timer_id = _name(fields, "id")
    if fields.get("reply_to", _NULL) not in (_NULL, Raw(b'""')):
        raise Invalid("reply_to", "is for the bus, and not for an entry")
    keep, template = False, b""
    if not rules.restore:
        if fields.get("restore", _NULL) != _NULL:
            advice = "apply a backup with --restore, or make the file with export --definitions"
            raise Invalid("restore", f"this is a timer's progress; {advice}")
        for name in fields.keys() & {"owner", "adopt"}:
            raise Invalid(name, "is not for an entry; give --prune NAME, or --adopt")
        keep = _keyword(fields, "if_exists", "replace", "keep", "update") == "keep"
        fields["if_exists"] = "update"
        if b"${" in text and "action" in fields:
            template = bytes(fields["action"])
            fields["action"] = variables.expand(fields["action"], rules.needs_secrets)
    if rules.owner:
        fields["owner"] = rules.owner
    if rules.adopt:
        fields["adopt"] = True
    command = msgspec.json.encode(rules.author | fields | {"type": "start"})
    return timer_id, command, keep, template


def _read_start(text: bytes) -> dict[str, Any]:
    try:
        fields = read_fields(text)
    except msgspec.ValidationError:
        raise Invalid("", "expected a start command: an id, a schedule and an action") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise json_fault(text, error) from None
    if "type" in fields and _name(fields, "type").strip().lower() != "start":
        raise Invalid("type", "apply takes only start commands")
    if "id" not in fields or not _name(fields, "id"):
        raise Invalid("id", "is required here, or each apply would make another timer")
    return fields


def _keyword(fields: dict[str, Raw], name: str, *known: str) -> str:
    word = "" if fields.get(name, _NULL) == _NULL else _name(fields, name).strip().lower()
    if word and word not in known:
        raise Invalid(name, f"should be one of: {', '.join(known)}")
    return word


def _name(fields: dict[str, Raw], name: str) -> str:
    try:
        return str(_read_name(fields[name]))
    except msgspec.DecodeError:
        raise Invalid(name, "should be text") from None
