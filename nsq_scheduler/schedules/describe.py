"""A whole schedule in English."""

from typing import TYPE_CHECKING

from .business_days import DAY_NAMES, SHORT_NAMES, BusinessDays
from .cron import parse_cron
from .describe_cron import describe_cron
from .durations import spell_duration
from .times import format_time
from .units import DAY
from .words import join
from .zones import zone_named

if TYPE_CHECKING:
    from .schedule import Schedule

#: Up to this many closed dates are listed one by one.
_MOST_LISTED = 3


def describe(schedule: "Schedule") -> str:
    clauses = [_when(schedule)]
    if schedule.start_at is not None:
        clauses.append(f"from {_local(schedule.start_at, schedule.timezone)}")
    if schedule.end_at is not None:
        clauses.append(f"until {_local(schedule.end_at, schedule.timezone)}")
    if schedule.max_runs and (schedule.every or schedule.cron):
        runs = schedule.max_runs
        clauses.append("once only" if runs == 1 else f"at most {runs} times")
    sentence = ", ".join(clauses)
    if schedule.cron or schedule.business_days or _names_a_time(schedule):
        sentence += f" ({schedule.timezone})"
    notes = [sentence]
    if schedule.business_days:
        notes.append(_business_days(schedule.business_days))
    if schedule.jitter:
        notes.append(f"delayed by up to {spell_duration(schedule.jitter)}")
    if schedule.misfire == "skip":
        notes.append(f"dropped if more than {spell_duration(schedule.grace)} late")
    if schedule.misfire == "all" and (schedule.every or schedule.cron):
        notes.append("every missed time is made up")
    return "; ".join(notes)


def _when(schedule: "Schedule") -> str:
    if schedule.cron is not None:
        return describe_cron(parse_cron(schedule.cron, bool(schedule.short_months)))
    if schedule.every is not None:
        words = spell_duration(schedule.every)
        if schedule.every == DAY:  # Not "every day": it ignores clock changes.
            return "Every 24 hours"
        return f"Every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"
    if schedule.at is not None:
        return f"Once, at {_local(schedule.at, schedule.timezone)}"
    return f"Once, after {spell_duration(schedule.after)}" if schedule.after else "Once, right away"


def _names_a_time(schedule: "Schedule") -> bool:
    return (schedule.at, schedule.start_at, schedule.end_at) != (None, None, None)


def _local(time: int, timezone: str) -> str:
    """Such as "2027-03-04 09:00", with seconds and their parts only if there are any."""
    zone = zone_named(timezone)
    wall = zone.wall(time)
    day, clock = format_time(wall).removesuffix("Z").split("T")
    words = f"{day} {clock.removesuffix(':00.000').removesuffix('.000')}"
    return words if zone.instant(wall) == time else f"{words} after the clocks go back"


def _business_days(business: BusinessDays) -> str:
    closed = [f"a {DAY_NAMES[SHORT_NAMES.index(day)]}" for day in business.weekend]
    if business.holidays:
        closed.append(f"a public holiday in {business.holidays}")
    if len(business.closed) > _MOST_LISTED:
        closed.append(f"one of {len(business.closed)} closed dates")
    else:
        closed += business.closed
    if not closed:
        return "every day is a business day"
    fate = "is skipped" if business.roll == "skip" else f"moves to the {business.roll} business day"
    return f"a time on {join(closed, 'or')} {fate}"
