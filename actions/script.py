"""Runs an executable from SCRIPTS_DIR, or a line that `shell` declared in TASK_MODULES.

A command only names it. No shell reads the command's name or arguments as code.
"""

import asyncio
import errno
import os
import re
import shutil
import signal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictStr

from ..engine.threads import in_thread
from ..errors import Invalid
from ..model.action import Action, Failure, Text, Work
from ..model.fire import Fire
from ..model.masks import MASK, kept, refuse_partly_masked
from ..model.traces import trace_headers
from ..schedules import format_time
from ..settings import Settings
from ..tasks import find_shells
from .program import Program

#: All that a script gets of the daemon's environment, along with LC_*. A list of what to withhold
#: would miss the secrets of task modules and plug-ins.
INHERITED = frozenset({"HOME", "LANG", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER"})
#: Variables with which a command could have the loader, a shell, an interpreter or a common tool
#: run code that is not in SCRIPTS_DIR.
_LOADS_CODE = re.compile(
    r"""(?ix)
      (LD|DYLD|GLIBC|GCONV|MALLOC|OPENSSL|XDG|GIT|SSH|SUDO|GEM|BUNDLE|NPM|DOTNET|CORECLR|COR)_.*
    | (BASH|PERL|RUBY|LUA|PHP|TCL|_?JAVA|JDK_|R_|ERL_).* | PYTHON(?!UNBUFFERED$).*
    | NODE_(?!ENV$).* | .*(?<!_)PATH | .*_(LIBRARY|PLUGIN|MODULE|LOAD)_PATH | .*(PAGER|ASKPASS)
    | HOME | SHELL(OPTS)? | ENV | IFS | PS4 | ZDOTDIR | PROMPT_COMMAND | EDITOR | VISUAL | BROWSER
    | TAR_OPTIONS | RSYNC_(RSH|CONNECT_PROG|SHELL) | PSQLRC | WGETRC | CURL_HOME
    | LESS(OPEN|CLOSE) | MAKE(FLAGS|FILES)
    """
)


def _is_plain(name: str) -> bool:
    return name.isprintable() and "/" not in name and not name.startswith(".")


def _check_name(name: str) -> str:
    if not _is_plain(name):
        raise ValueError("should be the name of a file in SCRIPTS_DIR: no path, no leading dot")
    return name


def _refuse_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a program cannot be given a NUL character")
    return text


def _check_variables(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
            raise ValueError("a variable's name is letters, digits and underscores")
        if name.startswith("TIMER_"):
            raise Invalid(name, "the scheduler sets the variables that begin with TIMER_")
    return env


Argument = Annotated[Text, AfterValidator(_refuse_nul)]
Variables = Annotated[dict[str, Argument], Field(max_length=100), AfterValidator(_check_variables)]


class Script(Work):
    """Runs the executable `name` with `args`, and `message` on its stdin. Exit 0 succeeds."""

    type: Literal["script"]
    name: Annotated[StrictStr, Field(min_length=1, max_length=200), AfterValidator(_check_name)]
    args: list[Argument] = Field(default=[], max_length=256)
    env: Variables = Field(default={})
    cwd: Argument | None = None
    message: Any = None

    def check(self, payload: bytes, settings: Settings) -> None:
        for name in filter(_LOADS_CODE.fullmatch, self.env):
            raise Invalid(f"env.{name}", "changes how programs load; set it inside the script")
        refuse_partly_masked((f"env.{name}", value) for name, value in self.env.items())

    def masks(self) -> dict[str, Any]:
        return {"env": dict.fromkeys(self.env, MASK)} if self.env else {}

    @cached_property
    def has_masks(self) -> bool:
        return MASK in self.env.values()

    def unmask(self, stored: Action | None) -> dict[str, Any]:
        old = stored if isinstance(stored, Script) else None
        if old and old.name != self.name:
            raise Invalid("name", f"names another script, so give each value in place of {MASK}")
        old_env = old.env if old else {}
        masked = [name for name, value in self.env.items() if value == MASK]
        return {"env": self.env | {name: kept(f"env.{name}", old_env.get(name)) for name in masked}}

    @property
    def target(self) -> str:
        return self.name

    @classmethod
    def targets(cls, settings: Settings) -> list[str]:
        try:
            entries = list(os.scandir(settings.scripts_dir)) if settings.scripts_dir else []
        except OSError:  # A deploy may be replacing the directory.
            entries = []
        return list(find_shells(settings.task_modules)) + [
            entry.name
            for entry in entries
            if _is_plain(entry.name) and os.access(entry, os.X_OK) and entry.is_file()
        ]

    async def run(self, fire: Fire, shared: Settings) -> str:
        if "\0" in fire.timer_id:
            raise Failure("TIMER_ID cannot hold the NUL character in this id", final=True)
        directory = (shared.scripts_dir or Path()).absolute()
        cwd = directory / (self.cwd or "")
        program = Program(
            [*self._command(shared, directory), *self.args], cwd, _environment(fire) | self.env
        )
        ended = asyncio.wrap_future(in_thread(lambda: program.run(fire.payload)))
        try:
            status = await asyncio.shield(ended)
        except OSError as error:
            if str(error.filename) == str(cwd):
                raise Failure(f"cannot start in {cwd}: {error.strerror}") from None
            hint = "; check its #! line" if error.errno in (errno.ENOEXEC, errno.ENOENT) else ""
            raise Failure(f"cannot run {self.name}: {error.strerror}{hint}") from None
        except asyncio.CancelledError:
            program.stop.set()
            await ended
            raise Failure("stopped", output=program.output) from None
        output = program.output
        if status < 0:
            raise Failure(f"ended by signal {-status} ({signal.strsignal(-status)})", output=output)
        if status:
            raise Failure(f"exit status {status}", output=output)
        return output

    def _command(self, settings: Settings, directory: Path) -> list[str]:
        if declared := find_shells(settings.task_modules).get(self.name):
            # Without pipefail, `pg_dump | gzip` succeeds though the dump failed. Dash lacks it.
            shell = shutil.which("bash") or "/bin/sh"
            return [shell, "-o", "pipefail", "-c", declared.line, self.name]
        assert settings.scripts_dir
        return [str(directory / self.name)]


def _environment(fire: Fire) -> dict[str, str]:
    return {
        **{k: v for k, v in os.environ.items() if k in INHERITED or k.startswith("LC_")},
        "TIMER_ID": fire.timer_id,
        "TIMER_FIRE_ID": fire.id,
        "TIMER_DUE_AT": format_time(fire.due_at),
        **{name.upper(): value for name, value in trace_headers(fire.trace).items()},
    }
