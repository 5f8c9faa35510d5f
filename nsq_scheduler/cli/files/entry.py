"""One start command of a file, as exact JSON text."""

from typing import NamedTuple

import msgspec
from msgspec import Raw

from ...errors import Invalid

EMPTY_FILE = "the file is empty; write [] if that is meant"

read_fields = msgspec.json.Decoder(dict[str, Raw]).decode


class Entry(NamedTuple):
    line: int
    text: bytes


class Unreadable(Invalid):
    """A fault at a line. It is raised if the rest of the file cannot be trusted, else yielded."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__("", message)
        self.line = line
