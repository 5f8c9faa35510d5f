"""A whole schedule in English."""

from datetime import date

from .durations import spell_duration
from .kinds import Series
from .open_days import OpenDays
from .public_holidays import is_market, subdivisions
from .terms import Terms
from .window import format_hours
from .words import DAY_NAMES, SHORT_DAY_NAMES, join, reading

#: Up to this many dates or subdivisions are listed one by one.
_MOST_DATES = 3
_MOST_SUBDIVISIONS = 16


def describe(schedule: Terms, series: Series | None) -> str:
    when, *remarks = series.describe() if series else [_once(schedule)]
    clauses = [when]
    if schedule.start_at is not None:
        clauses.append(f"from {_local(schedule.start_at, schedule)}")
    if schedule.end_at is not None:
        clauses.append(f"until {_local(schedule.end_at, schedule)}")
    if schedule.max_runs and schedule.repeats:
        runs = schedule.max_runs
        clauses.append("once only" if runs == 1 else f"at most {runs} times")
    sentence = ", ".join(clauses)
    if _depends_on_zone(schedule):
        sentence += f" ({schedule.timezone})"
    notes = [sentence, *remarks]
    if window := schedule.open_hours:
        fate = "is skipped" if window.skips else "moves to the next opening"
        notes.append(f"a time outside {format_hours(window.opens, window.closes)} {fate}")
    if schedule.open_days:
        notes += _business_days(schedule.open_days)
    if schedule.max_wait:
        notes.append(f"at most {spell_duration(schedule.max_wait)} after the first start")
    if schedule.jitter:
        notes.append(f"delayed by up to {spell_duration(schedule.jitter)}")
    if schedule.misfire == "skip":
        notes.append(f"dropped if more than {spell_duration(schedule.grace)} late")
    if schedule.misfire == "all" and schedule.repeats:
        notes.append("every missed time is made up")
    return "; ".join(notes)


def _once(schedule: Terms) -> str:
    if schedule.at is not None:
        return f"Once, at {_local(schedule.at, schedule)}"
    return f"Once, after {spell_duration(schedule.after)}" if schedule.after else "Once, right away"


def _depends_on_zone(schedule: Terms) -> bool:
    elapsed = schedule.after is not None or schedule.every is not None
    bounded = (schedule.start_at, schedule.end_at) != (None, None)
    return not elapsed or bounded or bool(schedule.calendar or schedule.window)


def _local(time: int, schedule: Terms) -> str:
    wall = schedule.zone.wall(time)
    second_pass = schedule.zone.instant(wall) != time
    return reading(wall) + " after the clocks go back" * second_pass


def _business_days(business: OpenDays) -> list[str]:
    closed = [f"a {DAY_NAMES[SHORT_DAY_NAMES.index(day)]}" for day in business.weekend]
    closed += map(_holiday, business.regions)
    closed += _dates(business.closed, "one of {} closed dates")
    if not closed:
        return ["every day is a business day"]
    fate = "is skipped" if business.roll == "skip" else f"moves to the {business.roll} business day"
    notes = [f"a time on {join(closed, 'or')} {fate}"]
    opened = _dates(business.open, "{} listed dates")
    if business.weekend and business.has_make_up_days:
        opened.append("official make-up working days")
    if opened:
        notes.append(f"open all the same: {join(opened)}")
    for parts in filter(None, map(subdivisions, business.regions)):
        some = join(parts, "or") if len(parts) <= _MOST_SUBDIVISIONS else f"one such as {parts[0]}"
        notes.append(f"regional holidays count only with a subdivision: {some}")
    return notes


def _holiday(region: str) -> str:
    place, _, category = region.partition("/")
    kind = "market" if is_market(region) else "public"
    if category not in ("", "public"):
        kind += f" or {category.replace('_', ' ')}"
    return f"a {'nationwide ' * bool(subdivisions(region))}{kind} holiday in {place}"


def _dates(dates: tuple[date, ...], summary: str) -> list[str]:
    return [summary.format(len(dates))] if len(dates) > _MOST_DATES else list(map(str, dates))
