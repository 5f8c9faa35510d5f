"""From the values in a column to instants, and from a stretch of time to the values in it."""

import math
import re
from collections.abc import Iterator

from ...schedules import parse_time
from ...schedules.units import DAY, EPOCH, HOUR, MILLISECOND, MINUTE, SECOND
from ...schedules.zones import zone_named
from ...store.watch.column import Cell, Kind, Span, Unreadable

_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)
_OFFSET = re.compile(r":\d\d[.,\d]* ?([+-])(\d\d):?(\d\d)?$")
#: More than all the zones of the world use.
_MAX_OFFSETS = 48


class Dates:
    def __init__(self, kind: Kind, timezone: str | None) -> None:
        if kind == "wall" and timezone is None:
            raise Unreadable("the column has no time zone, so give a timezone, such as UTC")
        self._kind = kind
        self._timezone = "UTC" if kind == "utc" else timezone
        #: The offsets that text has been seen to carry.
        self._offsets = {0} if kind in ("text", "any") else set()

    def instant(self, value: Cell | None) -> int | None:
        """None if no date is set. Raises ValueError, with the cause, for what is no date."""
        if isinstance(value, str):
            value = value.strip()
            if value.startswith("0000-00-00"):
                return None
            if _NUMBER.fullmatch(value):
                value = float(value)
        if not value:
            return None
        if isinstance(value, bytes):
            raise ValueError("it is binary")
        if not isinstance(value, str):
            return _from_epoch(value)
        instant = parse_time(value, self._timezone)
        if len(self._offsets) < _MAX_OFFSETS and (found := _OFFSET.search(value)):
            sign, hours, minutes = found.groups("0")
            self._offsets.add(int(sign + hours) * HOUR + int(sign + minutes) * MINUTE)
        return instant

    def spans(self, start: int, end: int) -> list[Span]:
        """Ranges that an index can serve, and that hold the values from `start` to `end`."""
        spans: list[Span] = []
        if self._kind in ("number", "any"):
            spans += [(start, end + 1), (start // SECOND, end // SECOND + 1)]
        if self._kind != "number":
            for first, last in self._readings(start, end):
                if self._kind in ("wall", "utc"):
                    spans.append((_spell(first), _spell(last + SECOND)))
                else:
                    spans += _text_spans(first, last)
        return spans

    def ends_of_past(self, now: int) -> list[Cell]:
        """For each usual way to write a date, a value just above those that have come."""
        ends: list[Cell] = [now + 1, now // SECOND + 1] if self._kind in ("number", "any") else []
        if self._kind != "number":
            reading = _spell(zone_named(self._timezone or "UTC").wall(now) + SECOND)
            ends.append(reading)
            if self._kind in ("text", "any"):
                ends.append(_spell(now + SECOND).replace(" ", "T"))
        return ends

    def _readings(self, start: int, end: int) -> set[tuple[int, int]]:
        """What clocks show over that time, in the column's zone and at each known offset."""
        readings = {(start + offset, end + offset) for offset in self._offsets}
        if self._timezone:
            zone = zone_named(self._timezone)
            least, most = sorted((zone.offset(start), zone.offset(end)))
            readings.add((start + least, end + most))
        return readings


def _from_epoch(number: float) -> int:
    # The years 2001 to 2286 in either unit. Between them lies 253402300799, "never" in seconds.
    if 1e9 <= number < 1e10:
        return math.ceil(number * SECOND)
    if 1e12 <= number < 1e13:
        return math.ceil(number)
    raise ValueError("an epoch time has 10 digits (seconds) or 13 (milliseconds)")


def _spell(wall: int) -> str:
    return (EPOCH + wall * MILLISECOND).isoformat(" ", "seconds")


def _text_spans(first: int, last: int) -> Iterator[Span]:
    """Whole minutes, since text may leave out the seconds. A space and a T sort far apart."""
    for midnight in range(first - first % DAY, last + 1, DAY):
        day = _spell(midnight)[:10]
        minutes = (max(first - midnight, 0) // MINUTE, min(last - midnight, DAY - 1) // MINUTE + 1)
        low, high = (f"{minute // 60:02}:{minute % 60:02}" for minute in minutes)
        yield day if first <= midnight else f"{day} {low}", f"{day} {high}"
        yield f"{day}T{low}", f"{day}T{high}"
