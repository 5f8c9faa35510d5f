"""Flags that spell out a schedule or an action, and the JSON that they make."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import msgspec
from click import option
from msgspec import Raw

from .options import F, together

Fields = dict[str, Any]

_KINDS = ("after", "at", "every", "cron")
_BOUNDS = ("start_at", "end_at", "max_runs", "jitter", "misfire", "grace", "short_months")
_BUSINESS = ("roll", "weekend", "holidays", "closed")
#: Each built-in action, and the field that its flag fills.
_TARGETS = {"publish": "topic", "http": "url", "script": "name", "call": "name"}
_PAYLOADS = ("message", "text", "base64")


def time_value(text: str) -> str | int:
    """A command line has only text, so here digits are epoch milliseconds."""
    return int(text) if text.isascii() and text.isdigit() else text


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


def schedule_flags(command: F) -> F:
    return together(
        option("--after", metavar="DURATION", help="Once, after this long: 90s, 1h30m, '2 days'."),
        option("--at", type=time_value, metavar="TIME", help="Once, at this ISO 8601 time."),
        option("--every", metavar="DURATION", help="Repeatedly, on a fixed grid."),
        option("--cron", metavar="EXPRESSION", help="Repeatedly, as in '0 9 * * 1-5'."),
        option("--timezone", metavar="ZONE", help="An IANA name. The default is UTC."),
        option("--start-at", type=time_value, metavar="TIME", help="The earliest time."),
        option("--end-at", type=time_value, metavar="TIME", help="The latest time."),
        option("--max-runs", type=int, help="Finish after this many fires."),
        option("--jitter", metavar="DURATION", help="Delay each fire by up to this long."),
        option("--misfire", metavar="once|all|skip", help="What to do about missed times."),
        option("--grace", metavar="DURATION", help="How late a time may be under skip."),
        option("--short-months", metavar="last", help="A day that a month lacks is its last."),
        option("--business-days/--all-days", default=None, help="Keep to open days."),
        option("--roll", metavar="next|previous|skip", help="For a time on a closed day."),
        option("--weekend", multiple=True, metavar="DAYS", help="The default is sat,sun."),
        option("--holidays", metavar="REGION", help="Close on its holidays: US, DE-BY."),
        option("--closed", multiple=True, metavar="DATES", help="Close on these too."),
    )(command)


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
        option("--timeout", metavar="DURATION", help="For each attempt."),
        option("--attempts", type=int, help="How many to make before the run fails."),
        option("--overlap", metavar="skip|queue|allow", help="If the last run is still going."),
        option("--role", help="Run on a node with this role."),
        option("--all-nodes/--one-node", "all", default=None, help="Run once on each such node."),
    )(command)


def schedule_from(flags: Fields, stored: Mapping[str, Any] = {}) -> Fields | None:
    """What the flags say, laid over a stored schedule. None if they say nothing."""
    fields = _given(flags, *_KINDS, "timezone", *_BOUNDS, "business_days")
    rules = _given(flags, *_BUSINESS)
    if not (fields or rules):
        return None
    if (kind := _one_of(fields, _KINDS)) and kind not in stored:
        stored = _given(stored, "timezone")
    for name in rules.keys() & {"weekend", "closed"}:
        rules[name] = [item.strip() for item in ",".join(rules[name]).split(",") if item.strip()]
    days = stored.get("business_days")
    if rules or fields.get("business_days"):
        fields["business_days"] = (days | rules if isinstance(days, dict) else rules) or True
    if fields.get("misfire", "skip").lower() != "skip":
        fields.setdefault("grace", None)
    return {**stored, **fields}


def action_from(flags: Fields, stored: Mapping[str, Any] = {}) -> Fields | None:
    """What the flags say, laid over a stored action. None if they say nothing."""
    fields = _given(flags, *_PAYLOADS, "meta_path", "method", "args", "timeout", "overlap")
    groups = {
        "headers": dict(flags["headers"]),
        "retry": _given(flags, "attempts"),
        "node": _given(flags, "role", "all"),
    }
    kind = _one_of(_given(flags, *_TARGETS, "action"), (*_TARGETS, "action"))
    if not (kind or fields or any(groups.values())):
        return None
    if kind == "action":
        stored = _action_fields(flags["action"])
    elif kind:
        same = stored if stored.get("type") == kind else {}
        stored = {**same, "type": kind, _TARGETS[kind]: flags[kind]}
    elif not stored:
        raise missing_action()
    if _one_of(fields, _PAYLOADS):
        stored = {name: value for name, value in stored.items() if name not in _PAYLOADS}
    for name, group in groups.items():
        if group:
            replaced = {key.lower() for key in group}
            kept = {k: v for k, v in (stored.get(name) or {}).items() if k.lower() not in replaced}
            fields[name] = kept | group
    return {**stored, **fields}


def missing_action() -> click.UsageError:
    return click.UsageError("say what to do: --publish, --http, --script, --call or --action")


def missing_schedule() -> click.UsageError:
    return click.UsageError("say when: --after, --at, --every or --cron")


def _action_fields(text: Raw) -> Fields:
    try:
        fields = msgspec.json.decode(text, type=dict[str, Raw])
        return {k: v if k == "message" else msgspec.json.decode(v) for k, v in fields.items()}
    except msgspec.DecodeError as error:
        raise click.BadParameter(str(error), param_hint="--action") from None


def _given(flags: Mapping[str, Any], *names: str) -> Fields:
    return {name: flags[name] for name in names if flags.get(name) not in (None, ())}


def _one_of(fields: Fields, names: tuple[str, ...]) -> str | None:
    found = [name for name in names if name in fields]
    if len(found) > 1:
        raise click.UsageError(f"--{found[0]} and --{found[1]} cannot go together")
    return found[0] if found else None
