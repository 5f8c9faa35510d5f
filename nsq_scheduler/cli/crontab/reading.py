"""Reads a crontab as Debian's cron does, with cronie's CRON_TZ and its options."""

import pwd
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_VARIABLE = re.compile(r"""(?:"([^"=]+)"|'([^'=]+)'|([^\s=]+))\s*=\s*(.*)""")
#: To cronie, a leading `-` means that the job is not logged.
_JOB = re.compile(r"-?(@\S*|(?:\S+[ \t]+){4}\S+)[ \t]+(\S.*)")
#: What Quartz or Spring would take for a weekday or a year. Cron takes it for the command.
_SIXTH_FIELD = re.compile(r"(?i)\*|(?:[-,/#?\dL]|SUN|MON|TUE|WED|THU|FRI|SAT)+(?:\s|$)")
_USER = re.compile(r"([a-z_][\w.-]*)[ \t]+((?:-n[ \t]+)?[^-\s].*)", re.ASCII | re.IGNORECASE)
#: The column headings that end the introduction of a new crontab, or a job that is switched off.
_NO_NOTE = re.compile(r"m\s+h\s+dom\s|@[a-z]+\s|([*\d][-*\d,/]*\s+){3}\S+\s+\S+\s")
_SHELL_WORDS = {"case", "cd", "command", "eval", "exec", "export", "for", "if", "set", "source"}


class Job(NamedTuple):
    line: int
    #: The five time fields, or a macro.
    times: str
    #: The rest of the line, which in a system crontab begins with a user's name.
    rest: str
    #: Those that are set above it.
    variables: dict[str, str]
    #: The comment right above it.
    note: str


class Variable(NamedTuple):
    line: int
    name: str
    value: str


class Junk(NamedTuple):
    line: int
    cause: str = "this is neither NAME=value nor five times and a command"


def read_crontab(text: str) -> Iterator[Job | Variable | Junk]:
    variables: dict[str, str] = {}
    comments: list[str] = []
    for number, written in enumerate(text.split("\n"), 1):
        line = written.removesuffix("\r").lstrip()
        if line.startswith("#"):
            comment = line.strip("#-= \t").strip()
            comments = [] if _NO_NOTE.match(comment) else [*comments[-20:], comment]
            continue
        if setting := _VARIABLE.fullmatch(line):
            name, value = setting[1] or setting[2] or setting[3], _unquoted(setting[4].rstrip())
            if value is None:
                yield Junk(number)
            else:
                variables = variables | {name: value}
                yield Variable(number, name, value)
        elif job := _JOB.fullmatch(line):
            if _SIXTH_FIELD.match(job[2]):
                sixth = job[2].split()[0]
                yield Junk(number, f"cron takes five time fields, so {sixth} would be the command")
            else:
                yield Job(number, job[1], job[2], variables, " ".join(filter(None, comments)))
        elif line:
            yield Junk(number)
        comments = []


def split_user(rest: str) -> tuple[str, str] | None:
    """The user and the command of a line in a system crontab."""
    found = _USER.fullmatch(rest)
    return (found[1], found[2]) if found else None


def possible_user(rest: str) -> str | None:
    """Its first word, if that is an account here, or else is no command."""
    if not (found := split_user(rest)):
        return None
    with suppress(KeyError):
        return pwd.getpwnam(found[0]).pw_name
    return None if found[0] in _SHELL_WORDS or shutil.which(found[0]) else found[0]


def split_input(command: str) -> tuple[str, str]:
    """What the shell runs, and its standard input: all after the first bare `%`."""
    found = re.fullmatch(r"((?:[^\\%]|\\.?)*+)(?:%(.*))?", command, re.DOTALL)
    assert found
    # In the command cron also halves a pair of backslashes. In the input it does not.
    line = re.sub(r"\\([\\%])", r"\1", found[1])
    text = re.sub(r"\\?%", lambda percent: "\n" if percent[0] == "%" else "%", found[2] or "")
    return line, text + "\n" if text and not text.endswith("\n") else text


def _unquoted(value: str) -> str | None:
    """None if cron would not take the line for a variable."""
    if not value.startswith(("'", '"')):
        return value
    if value.find(value[0], 1) != len(value) - 1:
        return None
    # Debian's cron drops the blanks at the end even so, and then a second pair of quotes.
    return re.sub(r"""^(['"])(.*)\1$""", r"\2", value[1:-1].rstrip())
