"""Flags that spell out an action, and the JSON that they make."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import msgspec
from click import option
from msgspec import Raw

from ..options import F, Fields, given_flags, one_of, together

#: Each built-in action, and the field that its flag fills.
_TARGETS = {"publish": "topic", "http": "url", "script": "name", "call": "name"}
_PAYLOADS = ("message", "text", "base64")


def _json(text: str) -> Raw:
    try:
        if text.startswith("@"):
            text = Path(text[1:]).expanduser().read_text(encoding="utf-8-sig")
        return msgspec.json.decode(text, type=Raw)
    except OSError as error:
        raise ValueError(f"cannot read {text[1:]}: {error.strerror}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        hint = "put the JSON in single quotes, or use --text"
        raise ValueError(f"{error}; {hint}") from None


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError("expected 'Name: value'")
    return name.strip(), value.strip()


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("expected NAME=value")
    return name, value


def action_flags(command: F) -> F:
    return together(
        option("--publish", metavar="TOPIC", help="Publish on this topic."),
        option("--http", metavar="URL", help="Call this URL."),
        option("--script", metavar="NAME", help="Run this program from SCRIPTS_DIR."),
        option("--call", metavar="NAME", help="Call this @task function."),
        option("--action", type=_json, metavar="JSON", help="Any action, whole; or @FILE."),
        option("--message", type=_json, metavar="JSON", help="The payload; or @FILE."),
        option("--text", help="The payload, as text."),
        option("--base64", help="The payload, as bytes."),
        option("--meta-path", metavar="PATH", help="Where in the message a fire's facts go."),
        option("--method", help="Of the HTTP request."),
        option("--header", "headers", type=_header, multiple=True, metavar="'NAME: VALUE'"),
        option("--arg", "args", multiple=True, help="An argument for the script. Repeatable."),
        option("--env", type=_variable, multiple=True, metavar="NAME=VALUE", help="Repeatable."),
        option("--cwd", metavar="DIRECTORY", help="Where the script starts."),
        option("--timeout", metavar="DURATION", help="For each attempt."),
        option("--attempts", type=int, help="How many to make before the run fails."),
        option(
            "--overlap", metavar="skip|queue|allow|replace", help="If the last run is still going."
        ),
        option("--rate", metavar="5/s", help="The most starts for its key. '' lifts it."),
        option("--concurrency", type=int, help="The most at once for its key. 0 lifts it."),
        option("--limit-key", "key", help="What shares the limit. By default, the target."),
        option("--role", help="Run on a node with this role."),
        option("--all-nodes/--one-node", "all", default=None, help="Run once on each such node."),
    )(command)


def action_from(flags: Fields, stored: Mapping[str, Any] = {}) -> Fields | None:
    """What the flags say, laid over a stored action. None if they say nothing."""
    fields = given_flags(
        flags, *_PAYLOADS, "meta_path", "method", "args", "cwd", "timeout", "overlap"
    )
    groups = {
        "headers": dict(flags["headers"]),
        "env": dict(flags["env"]),
        "limit": given_flags(flags, "rate", "concurrency", "key"),
        "retry": given_flags(flags, "attempts"),
        "node": given_flags(flags, "role", "all"),
    }
    kind = one_of(given_flags(flags, *_TARGETS, "action"), (*_TARGETS, "action"))
    if not (kind or fields or any(groups.values())):
        return None
    if kind == "action":
        stored = _action_fields(flags["action"])
    elif kind:
        same = stored if stored.get("type") == kind else {}
        stored = {**same, "type": kind, _TARGETS[kind]: flags[kind]}
    elif not stored:
        raise missing_action()
    if one_of(fields, _PAYLOADS):
        stored = {name: value for name, value in stored.items() if name not in _PAYLOADS}
    for name, group in groups.items():
        if group:
            # A header's name has no case, but http_proxy and HTTP_PROXY are two variables.
            replaced = {key.lower() for key in group} if name == "headers" else ()
            kept = {k: v for k, v in (stored.get(name) or {}).items() if k.lower() not in replaced}
            fields[name] = kept | group
    return {**stored, **fields}


def missing_action() -> click.UsageError:
    return click.UsageError("say what to do: --publish, --http, --script, --call or --action")


def _action_fields(text: Raw) -> Fields:
    try:
        fields = msgspec.json.decode(text, type=dict[str, Raw])
        return {k: v if k == "message" else msgspec.json.decode(v) for k, v in fields.items()}
    except msgspec.DecodeError as error:
        raise click.BadParameter(str(error), param_hint="--action") from None
