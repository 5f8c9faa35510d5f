"""The `import` command."""

import getpass
import os
import re
from functools import cache
from pathlib import Path

import click
import msgspec

from ...errors import SchedulerError
from ...schedules.zones import parse_timezone
from ..files.yaml_writing import yaml_entry
from ..text import count, plain
from .converting import Conversion
from .drop_in import drop_in_text
from .reading import Job, Variable, possible_user, read_crontab, split_user
from .scripts import slug

_CRON_TZ = (
    "the timers below follow CRON_TZ, as in cronie. Debian's and Ubuntu's cron ignore it; "
    "if one of those ran these jobs, remove the line to keep their times"
)


@click.group("import")
def import_() -> None:
    """Turn another scheduler's jobs into a file for `apply`."""


def _user_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", text):
        raise ValueError(f"{text!r} is not the name of an account")
    return text


@import_.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--timezone", type=parse_timezone, metavar="ZONE", help="Of the host that ran it.")
@click.option("--system/--no-system", default=None, help="Whether each line names a user.")
@click.option("--user", type=_user_name, metavar="NAME", help="Whose jobs.  [default: yours]")
@click.option("--name", help="The timers' tag, and how their ids begin.  [default: FILE's]")
@click.option("--output", "-o", type=Path, help="The file of timers.  [default: NAME.yaml]")
@click.option("--scripts-dir", type=Path, default="scripts", show_default=True)
@click.option("--force", is_flag=True, help="Overwrite files that differ.")
def crontab(
    file: str,
    timezone: str | None,
    system: bool | None,
    user: str | None,
    name: str | None,
    output: Path | None,
    scripts_dir: Path,
    force: bool,
) -> None:
    """Write a crontab as a file of timers, a script for each job, and a systemd drop-in.

    It needs no daemon, and lists the lines that it cannot carry over. FILE may be - for stdin.
    """
    path = Path(file).absolute()
    lines = list(read_crontab(_read(file)))
    if system is None:
        system = _is_system(path, [line for line in lines if isinstance(line, Job)])
    user = user or _owner_of(path)
    name = slug(name or (user if file == "-" else path.stem)) or "cron"
    conversion = Conversion(name, user, system, cache(lambda: timezone or _ask_zone(file)))
    conversion.add(lines)
    remarks = [(line, f"not carried: {why}") for line, why in conversion.left]
    for each in lines:
        if isinstance(each, Variable) and each.name == "CRON_TZ" and each.value:
            remarks.append((each.line, _CRON_TZ))
    for line, remark in sorted(remarks):
        click.echo(plain(f"{'<stdin>' if file == '-' else file}:{line}: {remark}"), err=True)
    if not conversion.timers:
        raise SchedulerError("there is no job to import")

    output = output or Path(f"{name}.yaml")
    timers = b"\n".join(yaml_entry(msgspec.json.encode(timer)) for timer in conversion.timers)
    scripts = {scripts_dir / name: os.fsencode(text) for name, text in conversion.scripts.items()}
    drop_in = output.with_name(f"{name}.conf")
    public = {output: timers, drop_in: os.fsencode(drop_in_text(name, user, conversion.homes))}
    if not force:
        _refuse_to_overwrite(public | scripts)
    # A crontab is private, and its commands and variables may hold passwords.
    for script, text in scripts.items():
        _write(script, text, 0o700)
    for written, text in public.items():
        _write(written, text, 0o666)
    click.echo(
        f"Wrote {count(len(scripts), 'timer')} to {output}, and their scripts to {scripts_dir}."
    )
    click.echo(f"Wrote {drop_in}, a systemd drop-in that lets them run as {user}.")


def _owner_of(crontab: Path) -> str:
    is_spooled = crontab.is_relative_to("/var/spool/cron")
    try:
        return _user_name(crontab.name if is_spooled else getpass.getuser())
    except (ValueError, KeyError, OSError):  # In a container, a uid often has no account.
        raise click.UsageError("name the account that runs the jobs with --user") from None


def _read(file: str) -> str:
    with click.open_file(file, "rb") as stream:
        # Cron passes a command's bytes on, whatever they encode.
        text: str = stream.read().decode("utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise SchedulerError(f"{file} is not a crontab, or is UTF-16; save it as UTF-8")
    return text


def _is_system(path: Path, jobs: list[Job]) -> bool:
    if path == Path("/etc/crontab") or path.parent.name == "cron.d":
        return True
    doubtful = {word: job for job in jobs if (word := possible_user(job.rest))}
    if "root" in doubtful:
        return True
    if doubtful and all(split_user(job.rest) for job in jobs):
        word, job = doubtful.popitem()
        question = f"line {job.line}: is {word!r} a user or a command?"
        raise click.UsageError(f"{question} Give --system for a user, or --no-system")
    return False


def _ask_zone(file: str) -> str:
    missing = click.UsageError("the crontab names no time zone; give its host's with --timezone")
    if file == "-":
        raise missing
    question = "Time zone of the host that ran it, such as Europe/Berlin or UTC"
    try:
        return str(click.prompt(question, type=click.types.convert_type(parse_timezone), err=True))
    except click.Abort:
        raise missing from None


def _refuse_to_overwrite(files: dict[Path, bytes]) -> None:
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text:
            raise SchedulerError(f"{path} exists and differs; give another --name, or --force")


def _write(path: Path, text: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # A run of the old script may still be reading it.
    path.touch(mode)
    path.write_bytes(text)
