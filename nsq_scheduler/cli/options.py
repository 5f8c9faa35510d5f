"""What the commands' flags share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Fields = dict[str, Any]

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def given_flags(flags: Mapping[str, Any], *names: str) -> Fields:
    return {name: flags[name] for name in names if flags.get(name) not in (None, ())}


def one_of(fields: Fields, names: tuple[str, ...]) -> str | None:
    found = [name for name in names if name in fields]
    if len(found) > 1:
        raise click.UsageError(f"--{found[0]} and --{found[1]} cannot go together")
    return found[0] if found else None
