"""A schedule in words and its next times, from the code that fires."""

from ..errors import Invalid
from .schedule import Schedule
from .times import format_time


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
