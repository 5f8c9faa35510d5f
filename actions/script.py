"""Runs an executable from SCRIPTS_DIR. No shell reads its name or its arguments."""

import asyncio
import errno
import os
import signal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictStr

from ..engine.threads import in_thread
from ..model.action import Failure, Text, Work
from ..model.fire import Fire
from ..schedules import format_time
from ..settings import Settings
from .program import Program

#: All that a script gets of the daemon's environment, along with LC_*. A list of what to withhold
#: would miss the secrets of task modules and plug-ins.
INHERITED = frozenset({"HOME", "LANG", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER"})


def _is_plain(name: str) -> bool:
    return name.isprintable() and "/" not in name and not name.startswith(".")


def _check_name(name: str) -> str:
    if not _is_plain(name):
        raise ValueError("should be the name of a file in SCRIPTS_DIR: no path, no leading dot")
    return name


def _check_argument(argument: str) -> str:
    if "\0" in argument:
        raise ValueError("a program's argument cannot hold a NUL character")
    return argument


class Script(Work):
    """Runs the executable `name` with `args`, and `message` on its stdin. Exit 0 succeeds."""

    type: Literal["script"]
    name: Annotated[StrictStr, Field(min_length=1, max_length=200), AfterValidator(_check_name)]
    args: list[Annotated[Text, AfterValidator(_check_argument)]] = Field(default=[], max_length=256)
    message: Any = None

    @property
    def target(self) -> str:
        return self.name

    @classmethod
    def targets(cls, settings: Settings) -> list[str]:
        try:
            entries = list(os.scandir(settings.scripts_dir)) if settings.scripts_dir else []
        except OSError:  # A deploy may be replacing the directory.
            return []
        return [
            entry.name
            for entry in entries
            if _is_plain(entry.name) and os.access(entry, os.X_OK) and entry.is_file()
        ]

    async def run(self, fire: Fire, shared: Settings) -> str:
        if "\0" in fire.timer_id:
            raise Failure("TIMER_ID cannot hold the NUL character in this id", final=True)
        assert shared.scripts_dir
        directory = shared.scripts_dir.absolute()
        program = Program([str(directory / self.name), *self.args], directory, _environment(fire))
        ended = asyncio.wrap_future(in_thread(lambda: program.run(fire.payload)))
        try:
            status = await asyncio.shield(ended)
        except OSError as error:
            hint = "; check its #! line" if error.errno in (errno.ENOEXEC, errno.ENOENT) else ""
            raise Failure(f"cannot run {self.name}: {error.strerror}{hint}") from None
        except asyncio.CancelledError:
            program.stop.set()
            await ended
            raise Failure("stopped", output=program.output) from None
        if status < 0:
            reason = f"ended by signal {-status} ({signal.strsignal(-status)})"
            raise Failure(reason, output=program.output)
        if status:
            raise Failure(f"exit status {status}", output=program.output)
        return program.output


def _environment(fire: Fire) -> dict[str, str]:
    return {
        **{k: v for k, v in os.environ.items() if k in INHERITED or k.startswith("LC_")},
        "TIMER_ID": fire.timer_id,
        "TIMER_FIRE_ID": fire.id,
        "TIMER_DUE_AT": format_time(fire.due_at),
    }
