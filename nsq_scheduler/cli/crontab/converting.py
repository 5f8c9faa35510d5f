"""A crontab's jobs as timers and scripts, with a list of what cannot be carried over."""

import re
import subprocess
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

import msgspec

from ...errors import Invalid, SchedulerError
from ...model.commands.fields import MAX_NOTE
from ...schedules import read_schedule
from ...schedules.kinds.cron.fields import DAYS, HOURS, MINUTES, MONTHS, WEEKDAYS, Field, number
from .reading import Job, Junk, Variable, split_input, split_user
from .scripts import SHELL_NAME, program_name, script_text

#: Cron drops a time that it missed by more than five minutes, and lets runs overlap and go on.
_AS_CRON_FIRES = {"misfire": "skip", "grace": "5m"}
_AS_CRON_RUNS = {"overlap": "allow", "timeout": "7d"}

_NO_EFFECT = {
    "MAILTO": "no mail is sent; a run keeps its output, and failures go to the failed topic",
    "RANDOM_DELAY": "give the timers a jitter instead",
}
#: A value, or a range with an optional step. Cron knows no L, W, # or ?.
_TERM = re.compile(r"\w+|(\*|\w+-\w+)(/\d+)?", re.ASCII)


class Conversion:
    def __init__(self, name: str, user: str, system: bool, host_zone: Callable[[], str]) -> None:
        self._name, self._user, self._system, self._host_zone = name, user, system, host_zone
        self.timers: list[dict[str, Any]] = []
        #: The text of each, by name.
        self.scripts: dict[str, str] = {}
        #: What the jobs have as HOME, where the crontab sets it. None stands for the user's own.
        self.homes: set[str | None] = set()
        #: A line's number, and why it was left behind.
        self.left: list[tuple[int, str]] = []
        #: The line of each timer, by id.
        self._lines: dict[str, int] = {}

    def add(self, lines: Iterable[Job | Variable | Junk]) -> None:
        for each in lines:
            try:
                if isinstance(each, Job):
                    self._add_job(each)
                elif isinstance(each, Variable):
                    _check_variable(each)
                else:
                    raise ValueError(each.cause)
            except (ValueError, Invalid) as error:
                self.left.append((each.line, str(error)))

    def _add_job(self, job: Job) -> None:
        command = self._command(job)
        schedule = {"cron": _expression(job.times)}
        read_schedule(msgspec.json.encode(schedule))  # First, so that no zone is asked for in vain.
        schedule["timezone"] = job.variables.get("CRON_TZ") or self._host_zone()
        read_schedule(msgspec.json.encode(schedule))

        name = f"{self._name}-{program_name(command)}-{_digest(job)}"
        if (first := self._lines.setdefault(name, job.line)) != job.line:
            raise SchedulerError(
                f"lines {first} and {job.line} would have the same id; remove one, or "
                "tell them apart with a comment at the end, such as # second"
            )
        origin = f"A job of the crontab {self._name}"
        self.scripts[name] = script_text(command, job.variables, self._user, origin)
        self.homes.add(job.variables.get("HOME"))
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
        command = job.rest
        if self._system:
            if not (found := split_user(job.rest)):
                raise ValueError("in a system crontab, a user and a command follow the times")
            user, command = found
            if user != self._user:
                raise ValueError(
                    f"it runs as {user}, not {self._user}; import it with --user {user}"
                )
        # To cronie this means that mail is sent only on failure. We send none.
        command = re.sub(r"^-n[ \t]+(?=\S)", "", command)
        if command.startswith("-"):
            raise ValueError(f"{command.split()[0]} is no command, and cronie's only option is -n")
        _check_percent_signs(command)
        return command


def _digest(job: Job) -> str:
    """Of the job's own line alone, so that no edit of another line moves an id to another job."""
    words = " ".join([*job.times.split(), *job.rest.split()])
    return sha256(words.encode(errors="surrogateescape")).hexdigest()[:6]


def _check_percent_signs(command: str) -> None:
    """Refuse a command that a bare `%` cuts in two, as in `$(date +%F)`."""

    def parses(text: str) -> bool:
        check = subprocess.run(["/bin/sh", "-n", "-c", text], capture_output=True)
        return check.returncode == 0

    if "%" in command and not parses(split_input(command)[0]) and parses(command):
        raise ValueError("cron ends a command at %, so this one cannot run; write it as \\%")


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
    if "~" in term:
        raise field.fault(f"{term} is a random time; choose one, and give the timer a jitter")
    if not _TERM.fullmatch(term):
        raise field.fault(f"cron takes forms like 5, 1-5, */15 and 1,3, not {term[:20]!r}")
    span, _, step = term.partition("/")
    ends = [] if span == "*" else [number(field, end) for end in span.upper().split("-")]
    if ends != sorted(ends):
        if field is WEEKDAYS and ends[1] == 0 and not step:
            raise field.fault(
                f"cronie reads {span} as {ends[0]}-7, and Debian's cron never matches it; "
                f"write {ends[0]}-7 to have it run"
            )
        raise field.fault(f"{span} goes backwards, and cron does not wrap; write it as a list")
    width = field.high - field.low + 1
    if step.isdecimal() and int(step) >= width and field is not WEEKDAYS:
        return f"{span}/{width}"  # Any such step matches only the first value.
    return term
