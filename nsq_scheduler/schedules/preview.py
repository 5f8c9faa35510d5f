"""A schedule in words and its next times, from the code that fires."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from ..errors import Invalid
from .schedule import Schedule
from .times import format_time
from .units import DAY, date_of

MAX_CLOSED_SHOWN = 100


def preview(schedule: Schedule, after: int, count: int = 5) -> tuple[str, list[int]]:
    """The description, and up to `count` times without jitter, for a timer started at `after`."""
    time = schedule.first_time(after)
    if time is None:
        field = "end_at" if schedule.end_at is not None and schedule.end_at <= after else ""
        raise Invalid(field, f"can never fire: it has no time after {format_time(after)}")
    times: list[int] = []
    while time is not None and len(times) < min(count, schedule.max_runs or count):
        times.append(time)
        time = schedule.next_time(time, time)
    return schedule.description, times


def show_preview(schedule: Schedule, after: int, count: int) -> dict[str, Any]:
    """The preview as JSON, with the closed days that were skipped or rolled over on the way."""
    description, times = preview(schedule, after, count)
    closed = list(islice(_closed_days(schedule, after, times), MAX_CLOSED_SHOWN))
    return {"description": description, "next": list(map(format_time, times)), "closed": closed}


def _closed_days(schedule: Schedule, after: int, times: list[int]) -> Iterator[dict[str, Any]]:
    if not (business := schedule.open_days):
        return
    firing = {schedule.zone.wall(time) // DAY for time in times}
    for day in _days_wanted(schedule, after, times):
        moved = business.move_day(day)
        if moved != day and (moved is None or moved in firing):
            yield {
                "date": date_of(day).isoformat(),
                "reason": business.why_closed(day),
                "moved_to": None if moved is None else date_of(moved).isoformat(),
            }


def _days_wanted(schedule: Schedule, after: int, times: list[int]) -> Iterator[int]:
    """The days, up to the last of `times`, on which it would fire if every day were open."""
    zone, business = schedule.zone, schedule.open_days
    assert business is not None
    if not schedule.repeats:
        yield zone.wall(schedule.at or after + (schedule.after or 0)) // DAY
        return
    begin = max(after, (schedule.start_at or 0) - 1)
    first, end = business.sources(zone.wall(begin) // DAY, zone.wall(times[-1]) // DAY + 1)
    if first < zone.wall(begin) // DAY:
        begin = zone.instant(first * DAY) - 1
    series = replace(schedule, calendar="").series
    while (time := series.next(begin, times[0])) and (day := zone.wall(time) // DAY) < end:
        yield day
        begin = max(time, zone.instant((day + 1) * DAY) - 1)
