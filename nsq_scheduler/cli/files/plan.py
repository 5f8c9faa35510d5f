"""The checked entries of an `apply`, kept on disk so that memory stays flat."""

import sqlite3
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from ...errors import Invalid
from .entries import Entry, json_fault, read_fields

_read_name = msgspec.json.Decoder(str | int).decode


class Plan:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # A private file that goes when it is closed.
        self._database.execute("CREATE TABLE entries (id BLOB UNIQUE, line, text)")
        self.size = 0

    def close(self) -> None:
        self._database.close()

    def add(self, entry: Entry) -> None:
        """Raises Invalid for what the daemon would take, but a file of timers should not hold."""
        timer_id, text = _as_start(entry.text)
        try:
            row = (timer_id.encode(), entry.line, text)
            self._database.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise Invalid("id", f"{timer_id!r} is also on line {self.line_of(timer_id)}") from None
        self.size += 1

    def line_of(self, timer_id: str) -> int | None:
        query = "SELECT line FROM entries WHERE id = ?"
        row = self._database.execute(query, [timer_id.encode()]).fetchone()
        return int(row[0]) if row else None

    def texts(self) -> Iterator[bytes]:
        return (row[0] for row in self._database.execute("SELECT text FROM entries ORDER BY rowid"))

    def place(self, index: int) -> tuple[int, str]:
        """The line and the id of the entry at this place in `texts`."""
        query = "SELECT line, id FROM entries WHERE rowid = ?"
        line, timer_id = self._database.execute(query, [index + 1]).fetchone()
        return line, timer_id.decode()


def _as_start(text: bytes) -> tuple[str, bytes]:
    try:
        fields = read_fields(text)
    except msgspec.ValidationError:
        raise Invalid("", "expected a start command: an id, a schedule and an action") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise json_fault(text, error) from None
    if "type" not in fields:
        text = b'{"type":"start",' + text.lstrip()[1:]
    elif _name(fields, "type").strip().lower() != "start":
        raise Invalid("type", "apply takes only start commands")
    if "id" not in fields:
        raise Invalid("id", "is required here, or each apply would make another timer")
    return _name(fields, "id"), text


def _name(fields: dict[str, Raw], field: str) -> str:
    try:
        return str(_read_name(fields[field]))
    except msgspec.DecodeError:
        raise Invalid(field, "should be text") from None
