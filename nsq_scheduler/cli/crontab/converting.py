"""A crontab's jobs as timers and scripts, with a list of what cannot be carried over."""

import re
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import msgspec

from ...errors import Invalid
from ...model.commands.fields import MAX_NOTE
from ...schedules import read_schedule
from ...schedules.kinds.cron.fields import DAYS, HOURS, MINUTES, MONTHS, WEEKDAYS, Field, number
from .reading import Job, Junk, Variable, split_user
from .scripts import SHELL_NAME, program_name, script_text

#: Cron drops a time that it missed by more than five minutes, and lets runs overlap and go on.
_AS_CRON_FIRES = {"misfire": "skip", "grace": "5m"}
_AS_CRON_RUNS = {"overlap": "allow", "timeout": "7d"}

_NO_EFFECT = {
    "MAILTO": "no mail is sent; a run keeps its output, and failures go to the failed topic",
    "RANDOM_DELAY": "give the timers a jitter instead",
}


class Conversion:
    def __init__(self, name: str, user: str, system: bool, host_zone: Callable[[], str]) -> None:
        self._name, self._user, self._system, self._host_zone = name, user, system, host_zone
        self.timers: list[dict[str, Any]] = []
        #: The text of each, by name.
        self.scripts: dict[str, str] = {}
        #: A line's number, and why it was left behind.
        self.left: list[tuple[int, str]] = []

    def add(self, lines: Iterable[Job | Variable | Junk]) -> None:
        for each in lines:
            try:
                if isinstance(each, Job):
                    self._add_job(each)
                elif isinstance(each, Variable):
                    _check_variable(each)
                else:
                    raise ValueError("this is neither NAME=value nor five times and a command")
            except (ValueError, Invalid) as error:
                self.left.append((each.line, str(error)))

    def _add_job(self, job: Job) -> None:
        command = self._command(job)
        schedule = {"cron": _expression(job.times)}
        read_schedule(msgspec.json.encode(schedule))  # First, so that no zone is asked for in vain.
        schedule["timezone"] = job.variables.get("CRON_TZ") or self._host_zone()
        read_schedule(msgspec.json.encode(schedule))

        stem = f"{self._name}-{program_name(command)}"
        names = (stem if place == 1 else f"{stem}-{place}" for place in count(1))
        name = next(name for name in names if name not in self.scripts)
        origin = f"Line {job.line} of the crontab {self._name}"
        self.scripts[name] = script_text(command, job.variables, self._user, origin)
        note = job.note.encode(errors="surrogateescape").decode(errors="replace")[:MAX_NOTE]
        self.timers.append(
            {
                "id": name,
                **({"note": note} if note else {}),
                "schedule": schedule | _AS_CRON_FIRES,
                "action": {"type": "script", "name": name} | _AS_CRON_RUNS,
                "tags": [self._name],
            }
        )

    def _command(self, job: Job) -> str:
        if not self._system:
            if re.match(r"[*?]\s", job.rest):
                raise ValueError("cron takes five time fields, and this has more")
            return job.rest
        if not (found := split_user(job.rest)):
            raise ValueError("in a system crontab, a user and a command follow the times")
        user, command = found
        if user != self._user:
            raise ValueError(f"it runs as {user}, not {self._user}; import it with --user {user}")
        return command


def _check_variable(variable: Variable) -> None:
    if variable.name in _NO_EFFECT and variable.value:
        raise ValueError(f"{variable.name}: {_NO_EFFECT[variable.name]}")
    if not SHELL_NAME.fullmatch(variable.name):
        raise ValueError(f"a shell cannot set a variable named {variable.name!r}")


def _expression(times: str) -> str:
    if times.startswith("@"):
        return times
    fields = zip((MINUTES, HOURS, DAYS, MONTHS, WEEKDAYS), times.split(), strict=False)
    return " ".join(",".join(_term(field, t) for t in text.split(",")) for field, text in fields)


def _term(field: Field, term: str) -> str:
    """Where the scheduler's dialect and cron's differ, keep to cron's or raise ValueError."""
    span, _, step = term.partition("/")
    first, dash, last = span.upper().partition("-")
    if dash and number(field, first) > number(field, last):
        raise field.fault(f"cron never matches {span}, which goes backwards; write it as a list")
    width = field.high - field.low + 1
    if step.isdecimal() and int(step) >= width and field is not WEEKDAYS:
        return f"{span}/{width}"  # Any such step matches only the first value.
    return term
