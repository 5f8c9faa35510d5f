"""Lists in English."""

from collections.abc import Callable, Iterable, Sequence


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
    suffix = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
