"""Sets of small numbers, each held as the bits of an int.

The days of a year and the seconds of a day are such sets. To join, cut or count them then takes
microseconds, however many members they have.
"""

from collections.abc import Iterable, Iterator

#: `members` takes this many bits at a time, since each step on a long int copies all of it.
_CHUNK_BITS = 512


def of(numbers: Iterable[int]) -> int:
    bits = 0
    for number in numbers:
        bits |= 1 << number
    return bits


def span(low: int, high: int) -> int:
    """From `low`, or from 0 if that is negative, up to but not including `high`."""
    low = max(low, 0)
    return ((1 << (high - low)) - 1) << low if low < high else 0


def shifted(bits: int, by: int) -> int:
    """Members that would go below 0 are lost."""
    return bits << by if by >= 0 else bits >> -by


def repeated(bits: int, step: int, size: int) -> int:
    """With a copy every `step` places, below `size`."""
    while step < size:
        bits |= bits << step
        step *= 2
    return bits & span(0, size)


def mirrored(bits: int, size: int) -> int:
    return int(f"{bits:0{size}b}"[::-1], 2)


def lowest(bits: int) -> int:
    return (bits ^ (bits - 1)).bit_length() - 1


def members(bits: int, origin: int = 0) -> Iterator[int]:
    """In order, each plus `origin`."""
    while bits:
        skipped = lowest(bits)
        bits >>= skipped
        origin += skipped
        chunk = bits & span(0, _CHUNK_BITS)
        while chunk:
            yield origin + lowest(chunk)
            chunk &= chunk - 1
        bits >>= _CHUNK_BITS
        origin += _CHUNK_BITS


def nth(bits: int, index: int) -> int:
    """The member that has `index` others below it."""
    origin = 0
    while index:
        half = bits.bit_length() // 2
        lower = bits & span(0, half)
        if index < (size := lower.bit_count()):
            bits = lower
        else:
            bits, index, origin = bits >> half, index - size, origin + half
    return origin + lowest(bits)
