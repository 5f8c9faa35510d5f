"""Flags that spell out a schedule, and the JSON that they make."""

from collections.abc import Mapping
from typing import Any

import click
from click import option

from ..options import F, Fields, given_flags, one_of, together
from ..times import clock_reading, time_value

_KINDS = ("after", "at", "every", "cron", "rrule")
_BOUNDS = ("start_at", "end_at", "max_runs", "jitter", "misfire", "grace", "short_months")
_BUSINESS = ("roll", "weekend", "holidays", "closed", "open")


def schedule_flags(command: F) -> F:
    return together(
        option("--after", metavar="DURATION", help="Once, after this long: 90s, 1h30m, '2 days'."),
        option("--max-wait", metavar="DURATION", help="The most that later starts can delay it."),
        option("--at", type=time_value, metavar="TIME", help="Once, at this ISO 8601 time."),
        option("--every", metavar="DURATION", help="Repeatedly, on a fixed grid."),
        option("--cron", metavar="EXPRESSION", help="Repeatedly, as in '0 9 * * 1-5'."),
        option("--rrule", metavar="RULE", help="Repeatedly, as in 'FREQ=WEEKLY;BYDAY=TU'."),
        option("--timezone", metavar="ZONE", help="An IANA or Windows name. The default is UTC."),
        option("--start-at", type=time_value, metavar="TIME", help="The earliest time."),
        option("--end-at", type=time_value, metavar="TIME", help="The latest time, or day."),
        option("--max-runs", type=int, help="Finish after this many fires."),
        option("--jitter", metavar="DURATION", help="Delay each fire by up to this long."),
        option("--misfire", metavar="once|all|skip", help="What to do about missed times."),
        option("--grace", metavar="DURATION", help="How late a time may be under skip."),
        option("--short-months", metavar="last", help="A day that a month lacks is its last."),
        option("--business-days/--all-days", default=None, help="Keep to open days."),
        option("--roll", metavar="next|previous|skip", help="For a time on a closed day."),
        option("--weekend", multiple=True, metavar="DAYS", help="The default is sat,sun."),
        option("--holidays", metavar="REGIONS", help="Close on their holidays: DE-BY,NYSE."),
        option("--closed", multiple=True, metavar="DATES", help="Close on these too."),
        option("--open", multiple=True, metavar="DATES", help="Open on these all the same."),
        option("--window", metavar="HOURS", help="Keep to these hours: 08:00-21:00. '' for all."),
        option("--window-roll", metavar="next|skip", help="For a time outside the window."),
    )(command)


def schedule_from(flags: Fields, stored: Mapping[str, Any] = {}) -> Fields | None:
    """What the flags say, laid over a stored schedule. None if they say nothing."""
    fields = given_flags(flags, *_KINDS, "max_wait", "timezone", *_BOUNDS, "business_days")
    rules = given_flags(flags, *_BUSINESS)
    window = given_flags({"hours": flags["window"], "roll": flags["window_roll"]}, "hours", "roll")
    if not (fields or rules or window):
        return None
    if (kind := one_of(fields, _KINDS)) and kind not in stored:
        stored = given_flags(stored, "timezone")
    if "DTSTART" in (rule := fields.get("rrule", "").upper()):
        replaced = {"start_at", "timezone"} if "TZID" in rule else {"start_at"}
        stored = {name: value for name, value in stored.items() if name not in replaced}
    if "timezone" in fields:
        for name in stored.keys() & {"at", "start_at", "end_at"}:
            fields.setdefault(name, clock_reading(stored[name], stored.get("timezone", "UTC")))
    for name in rules.keys() & {"weekend", "closed", "open"}:
        rules[name] = [item.strip() for item in ",".join(rules[name]).split(",") if item.strip()]
    days = stored.get("business_days")
    if rules or fields.get("business_days"):
        fields["business_days"] = (days | rules if isinstance(days, dict) else rules) or True
    if window:
        old = stored.get("window")
        merged = old | window if isinstance(old, dict) else window
        fields["window"] = None if window.get("hours") == "" else merged
    if fields.get("misfire", "skip").lower() != "skip":
        fields.setdefault("grace", None)
    return {**stored, **fields}


def missing_schedule() -> click.UsageError:
    return click.UsageError("say when: --after, --at, --every, --cron or --rrule")
