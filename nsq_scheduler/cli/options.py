"""What the commands' flags share."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Fields = dict[str, Any]
#: A command's `by` and `reason`, and its trace.
Author = dict[str, str]

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def author_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add --by and --reason, and hand the command their fields as `author`."""

    @click.option("--by", metavar="NAME", help="Who to name in the history.  [default: $USER]")
    @click.option("--reason", metavar="TEXT", help="Why, for the history.")
    @wraps(command)
    def signed(*arguments: Any, by: str | None, reason: str | None, **options: Any) -> None:
        fields = {"by": os.environ.get("USER") if by is None else by, "reason": reason}
        fields |= {name: os.environ.get(name.upper()) for name in ("traceparent", "tracestate")}
        command(*arguments, author={k: v for k, v in fields.items() if v}, **options)

    return signed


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
