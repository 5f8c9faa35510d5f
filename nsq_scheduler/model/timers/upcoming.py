"""The fires that a timer has ahead of it. The next one has its jitter, and later ones do not."""

from functools import lru_cache

from ...schedules import Schedule
from .progress import wakes_at
from .timer import Timer


def fires_between(timer: Timer, since: int, until: int) -> bool:
    """Whether it has a fire in the span, which includes both ends."""
    first = wakes_at(timer) if timer.live else None
    if first is None or first > until:
        return False
    if first >= since:
        return True
    if timer.paused or timer.next_at is None:
        return False
    schedule, next_at, left = timer.schedule, timer.next_at, _runs_after_next(timer)
    time = schedule.next_time(max(since - 1, next_at), next_at)
    if time is None or time > until:
        return False
    return left is None or schedule.count(next_at, time) <= left


def later_fires(timer: Timer, now: int, end: int, step_ms: int) -> tuple[tuple[int, int], ...]:
    """The fires after its next one and before `end`, as the start of a step and a count."""
    if timer.state != "scheduled" or timer.next_at is None or not timer.schedule.repeats:
        return ()
    return _later_fires(timer.schedule, timer.next_at, _runs_after_next(timer), now, end, step_ms)


def _runs_after_next(timer: Timer) -> int | None:
    most = timer.schedule.max_runs
    return most - timer.progress.runs - 1 if most else None


@lru_cache(maxsize=256)  # Many timers share a schedule.
def _later_fires(
    schedule: Schedule, next_at: int, left: int | None, now: int, end: int, step_ms: int
) -> tuple[tuple[int, int], ...]:
    counts = []
    after = next_at if schedule.misfire == "all" else max(next_at, now)
    while left != 0 and (time := schedule.next_time(after, next_at)) and time < end:
        step = max(time, now) // step_ms * step_ms
        after = min(step + step_ms, end) - 1
        count = 1 + schedule.count(time, after)
        if left is not None:
            count = min(count, left)
            left -= count
        counts.append((step, count))
    return tuple(counts)
