"""One start command of a file, as exact JSON text."""

import unicodedata
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ...errors import Invalid

EMPTY_FILE = "the file is empty; write [] if that is meant"
#: Spaces that come with text copied from a page or a chat. They are none to YAML and JSON.
ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"

read_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def odd_space_cause(space: str) -> str:
    name = "non-breaking space" if space == "\u00a0" else unicodedata.name(space).lower()
    return f"there is a {name} (U+{ord(space):04X}) here; type a plain space in its place"


class Entry(NamedTuple):
    line: int
    text: bytes


class Unreadable(Invalid):
    """A fault at a line. It is raised if the rest of the file cannot be trusted, else yielded."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__("", message)
        self.line = line
