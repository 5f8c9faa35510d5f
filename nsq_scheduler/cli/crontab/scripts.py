"""A script that runs a crontab's command as cron would, and a name for it."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from shlex import quote

from .reading import split_input

SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
#: An `&` that may start a background job. Under dash, Debian's /bin/sh, `&>` does too.
_BACKGROUND = re.compile(r"(?<![&<>|\\])&(?!&)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_SIMPLE_COMMAND = re.compile(rf"(?:{_QUOTED.pattern}|\$\{{|[^;&|({{])+")
_WORD = re.compile(rf"(?:{_QUOTED.pattern}|\S)+")

#: Words that say nothing of a job: commands that only prepare for it, and those that run another.
_PREPARES = {"cd", "command", "export", "sleep", "source", "test", "umask", "[", "."}
_WRAPPER = re.compile(
    r"if|then|(ba|da|z)?sh|env|exec|flock|(io)?nice|nohup|sudo|time(out)?|chronic"
    r"|node|perl|php[\d.]*|python[\d.]*|ruby|.*\.lock"
)


def script_text(command: str, variables: Mapping[str, str], user: str, origin: str) -> str:
    line, stdin = split_input(command)
    given = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin", **variables, "LOGNAME": user}
    settings = {name: quote(value) for name, value in given.items() if SHELL_NAME.fullmatch(name)}
    # The account is looked up where the job runs, which may not be here.
    settings.setdefault("HOME", f"~{user}")
    run = f'"$SHELL" -c {quote(line)}'
    feed = f"printf %s {quote(stdin)} | " if stdin else ""
    if _BACKGROUND.search(_QUOTED.sub("", line)):
        ending = [
            "# What a script leaves running is killed, so wait until all have closed descriptor 9.",
            "exec 8>&1",
            f'exit "$({feed}{run} 9>&1 >&8 8>&-; echo $?)"',
        ]
    else:
        ending = [f"{feed}exec {run}"]
    lines = [
        "#!/bin/sh",
        f"# {origin}, in the environment that cron gives.",
        "unset TMPDIR TZ USER",
        *(f"{name}={value}" for name, value in settings.items()),
        f"export {' '.join(settings)}",
        'cd "$HOME" || exit',
        *ending,
    ]
    return "\n".join(lines) + "\n"


def program_name(command: str) -> str:
    """Such as `backup` for `cd /srv && nice ./backup.sh --full`."""
    for simple in _SIMPLE_COMMAND.findall(split_input(command)[0]):
        variable = ""
        for word in _WORD.findall(simple):
            if word in _PREPARES:
                break
            path = PurePath(re.sub("[\"']", "", word))
            if "=" in word or " " in path.name or _WRAPPER.fullmatch(path.name):
                continue
            if path.name[:1].isalpha():
                return slug(path.stem) or "job"
            if path.name.startswith("$"):
                variable = variable or slug(path.stem).lower()
        if variable:
            return variable
    return "job"


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60]
