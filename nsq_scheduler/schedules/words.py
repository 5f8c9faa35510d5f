"""Lists, dates and times of day in English."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

from .times import format_time

# Not the calendar module's names, which follow the host's locale.
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHORT_DAY_NAMES = tuple(name[:3].lower() for name in DAY_NAMES)
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth"}
#: Up to this many times of day are listed one by one.
_MOST_LISTED = 6


def join(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def runs(values: Iterable[int]) -> list[list[int]]:
    """Split ordered values wherever one is left out."""
    found: list[list[int]] = []
    for value in values:
        if found and found[-1][-1] == value - 1:
            found[-1].append(value)
        else:
            found.append([value])
    return found


def ranges(values: Sequence[int], name: Callable[[int], str] = str) -> list[str]:
    """Such as ["1 to 5", "8", "9"]."""
    words: list[str] = []
    for run in runs(values):
        words += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return words


def ordinal(number: int) -> str:
    suffix = (
        "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    )
    return f"{number}{suffix}"


def nth(place: int) -> str:
    """Such as "second". A negative place counts from the end: "last", "second to last"."""
    if place < 0:
        return "last" if place == -1 else f"{nth(-place)} to last"
    return _ORDINALS.get(place) or ordinal(place)


def reading(wall: int) -> str:
    """Such as "2027-03-04 09:00", with seconds and their parts only if there are any."""
    day, clock = format_time(wall).removesuffix("Z").split("T")
    return f"{day} {clock.removesuffix(':00.000').removesuffix('.000')}"


def listed_times(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int]) -> str:
    """Such as "at 09:00 and 17:00". Empty if there are too many to list."""
    if len(hours) * len(minutes) * len(seconds) > _MOST_LISTED:
        return ""
    return "at " + join(
        f"{hour:02}:{minute:02}" + (f":{second:02}" if seconds != (0,) else "")
        for hour, minute, second in product(hours, minutes, seconds)
    )


def repeated_times(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int]) -> str:
    all_day = len(hours) == 24
    if seconds == (0,):
        if minutes == (0,) and (hourly := _evenly(hours, 24, "hour")):
            return f"{hourly}, on the hour"
        words = _evenly(minutes, 60, "minute")
        words = words or f"at {numbered('minute', minutes)} of every hour"
    else:
        words = _evenly(seconds, 60, "second")
        if len(minutes) < 60:
            words = words or f"at {numbered('second', seconds)}"
            words += f" of {numbered('minute', minutes)} of every hour"
        words = words or f"at {numbered('second', seconds)} of every minute"
    if all_day:
        return words
    # From the first time that fires in each run of hours to the last.
    first, last = f"{minutes[0]:02}", f"{minutes[-1]:02}"
    if seconds != (0,):
        first, last = f"{first}:{seconds[0]:02}", f"{last}:{seconds[-1]:02}"
    spans = [(f"{run[0]:02}:{first}", f"{run[-1]:02}:{last}") for run in runs(hours)]
    if all(start == end for start, end in spans):
        return "at " + join(start for start, _ in spans)
    if first == last:
        words = "every hour"
    return f"{words} " + join(
        f"at {start}" if start == end else f"from {start} to {end}" for start, end in spans
    )


def _evenly(values: Sequence[int], cycle: int, unit: str) -> str:
    """Such as "every 15 minutes", but only if the gap holds as the cycle starts again."""
    step = cycle // len(values)
    if len(values) == 1 or list(values) != list(range(0, cycle, step)) or cycle % step:
        return ""
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def numbered(unit: str, values: Sequence[int]) -> str:
    return f"{unit}{'s' * (len(values) > 1)} {join(ranges(values))}"
