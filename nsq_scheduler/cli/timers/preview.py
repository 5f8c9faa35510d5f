"""`preview`: a schedule in words, and its next times."""

import time
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import click
import msgspec

from ... import schedules
from ...errors import Invalid
from ...schedules.zones import zone_named
from ..options import json_flag
from ..text import print_json, print_table
from ..times import time_value
from .schedule_flags import missing_schedule, schedule_flags, schedule_from


@click.command()
@click.argument("expression", nargs=-1)
@schedule_flags
@click.option("--from", "since", type=time_value, metavar="TIME", help="Instead of now.")
@click.option("--count", "-n", default=5, type=click.IntRange(1, 1000), help="How many times.")
@json_flag
def preview(
    expression: tuple[str, ...], since: str | int | None, count: int, as_json: bool, **flags: Any
) -> None:
    """Say when a schedule fires. Needs no daemon.

    EXPRESSION is cron, a recurrence rule, or JSON. The flags of `start` work too.

    \b
    nsq-scheduler preview "0 9 * * 1-5" --timezone Europe/Berlin
    nsq-scheduler preview "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU" --start-at 2030-01-01T09:00Z
    nsq-scheduler preview --every 90m --start-at 2030-01-01T00:00Z
    """
    fields = _fields(expression, flags)
    schedule = schedules.read_schedule(msgspec.json.encode(fields))
    try:
        now = schedules.parse_time(
            since or time.time() * 1000, fields.get("timezone"), round_up=False
        )
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--from") from None
    shown = schedules.show_preview(schedule, now, count)
    if as_json:
        print_json(shown)
        return
    click.echo(f"{shown['description']}\n")
    zones = list(dict.fromkeys((schedule.timezone, "UTC")))
    times = map(schedules.parse_time, shown["next"])
    print_table(zones, [[_in_zone(each, zone) for zone in zones] for each in times])
    if shown["closed"]:
        click.echo()
        rows = [
            [day["date"], day["reason"], day["moved_to"] or "skipped"] for day in shown["closed"]
        ]
        print_table(["Closed", "Why", "Moved to"], rows)


def _fields(expression: tuple[str, ...], flags: dict[str, Any]) -> dict[str, Any]:
    if len(expression) > 1:
        raise click.UsageError('put the expression in quotes, as in "0 9 * * 1-5"')
    written: dict[str, Any] = {}
    if expression and expression[0].lstrip().startswith("{"):
        try:
            written = msgspec.json.decode(expression[0])
        except (ValueError, RecursionError) as error:
            raise Invalid("", str(error)) from None
    elif expression:
        written = {"rrule" if "FREQ=" in expression[0].upper() else "cron": expression[0]}
    if fields := written | (schedule_from(flags) or {}):
        return fields
    raise missing_schedule()


def _in_zone(moment: int, zone: str) -> str:
    offset = timezone(timedelta(milliseconds=zone_named(zone).offset(moment)))
    local = datetime.fromtimestamp(moment // 1000, UTC).astimezone(offset)
    suffix = "" if zone == "UTC" else f" {local.isoformat()[19:]}"
    return f"{local:%a %Y-%m-%d %H:%M:%S}{suffix}"
