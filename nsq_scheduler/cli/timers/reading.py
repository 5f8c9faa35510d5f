"""`list` and `show`."""

from functools import partial
from typing import Any, get_args

import click
import msgspec
from msgspec import Raw, Struct

from ...client.api import Api, timer_listing, timer_path
from ...client.encoding import encode
from ...client.replies import State, Timer
from ...client.runs import Run
from ..options import json_flag
from ..remote import complete_id, limit_flag, print_listing, run_state, through_api
from ..text import plain, print_json, print_table, when, when_and_how_far
from ..times import time_flag

_HEADINGS = ("ID", "STATE", "NEXT", "RUNS", "SCHEDULE", "ACTION")


class _Runs(Struct):
    runs: list[Raw]


_DROPPED = "done without running: it was later than its grace, and misfire is skip"


@click.command("list")
@click.option("--state", type=click.Choice(get_args(State), case_sensitive=False))
@click.option("--tag", help="Only timers with this tag.")
@click.option("--prefix", help="Only ids that begin like this.")
@time_flag("--due-since", "Only those that fire from a time, a date, or as in 2h from now.")
@time_flag("--due-until", "The same. Times are in UTC unless they say.")
@limit_flag()
@json_flag
@through_api
def list_timers(api: Api, limit: int | None, as_json: bool, **filters: Any) -> None:
    """List timers."""
    listing = partial(timer_listing, **filters)
    hint = "match" if any(filters.values()) else "yet; `nsq-scheduler start` makes one"
    print_listing(api, listing, limit, as_json, _HEADINGS, _row, f"No timers {hint}.")


@click.command()
@click.argument("id", shell_complete=complete_id)
@click.option("--runs", default=10, type=click.IntRange(1, 1000), help="How many runs to show.")
@json_flag
@through_api
def show(api: Api, id: str, runs: int, as_json: bool) -> None:
    """Show a timer and its latest runs."""
    fields = api.get(timer_path(id), dict[str, Raw])
    history = api.get(f"{timer_path(id)}/runs", _Runs, limit=runs).runs
    if as_json:
        print_json({**fields, "history": history})
        return
    timer = msgspec.json.decode(encode(fields), type=Timer)
    next_time = timer.next_at and when_and_how_far(timer.next_at)
    facts = {
        "Id": timer.id,
        "Note": timer.note,
        "State": _DROPPED if timer.dropped else timer.state,
        "When": timer.description,
        "Schedule": timer.schedule and _one_line(timer.schedule),
        "Action": timer.action and _one_line(timer.action),
        "Tags": ", ".join(timer.tags),
        "Owner": timer.owner,
        "Notify": timer.notify,
        "Paused before" if timer.state == "paused" else "Next": next_time,
        "Last fired": timer.last_fired_at and when_and_how_far(timer.last_fired_at),
        "Runs": f"{timer.runs}, and {timer.missed} missed" if timer.missed else str(timer.runs),
        "Error": timer.error,
    }
    print_table(None, [(name, value) for name, value in facts.items() if value])
    if history:
        _print_runs([msgspec.json.decode(text, type=Run) for text in history])


def _row(timer: Timer) -> tuple[object, ...]:
    return (
        *(timer.id, "done (dropped)" if timer.dropped else timer.state, when(timer.next_at)),
        *(timer.runs, _brief(timer.schedule or {}), _target(timer.action)),
    )


def _print_runs(runs: list[Run]) -> None:
    click.echo()
    print_table(
        ("RUN", "DUE", "STATE", "ATTEMPTS", "NEXT", "TOOK", "NODE", "ERROR"),
        (
            (
                *(r.id or "-", when(r.due_at), run_state(r), r.attempts),
                *(when(r.next_attempt_at), _took(r), r.node or "-", r.error or ""),
            )
            for r in runs
        ),
    )
    if run := next((run for run in runs if run.output), None):
        click.echo(f"\nOutput of the run due {when(run.due_at)}:")
        for line in click.unstyle(run.output or "").expandtabs().splitlines():
            click.echo(f"  {plain(line)}")


def _took(run: Run) -> str:
    if run.started_at and run.finished_at:
        return f"{(run.finished_at - run.started_at).total_seconds():.3f}s"
    return "-"


def _brief(schedule: dict[str, Any]) -> str:
    for kind in ("every", "cron", "rrule"):
        if kind in schedule:
            when = schedule[kind].splitlines()[0].removeprefix("RRULE:")
            return f"{kind} {when} {schedule.get('timezone', '')}".strip()
    return "once" if schedule else "-"


def _target(action: dict[str, Any]) -> str:
    words = [action.get(name) for name in ("type", "topic", "url", "name")]
    return " ".join(str(word) for word in words if word) or "-"


def _one_line(fields: dict[str, Any]) -> str:
    return msgspec.json.format(encode(fields), indent=0).decode()
