"""From the values in a column to instants, and from a stretch of time to the values in it."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from ...schedules import is_zero_time, parse_time
from ...schedules.units import DAY, EPOCH, HOUR, MILLISECOND, MINUTE, SECOND
from ...schedules.zones import zone_named
from ...settings import WatchRules
from ...store.watch.column import Cell, Span
from ...store.watch.database import Kind, Unreadable

_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)
_OFFSET = re.compile(r":\d\d[.,\d]* ?([+-])(\d\d):?(\d\d)?(?![\d:])")
#: Padding included. A mark holds the value as it is, and has room for this much.
_MAX_LENGTH = 255
#: More than all the zones of the world use.
_MAX_OFFSETS = 48
#: The years 2001 to 2286. As seconds they stop short of 253402300799, a usual "never".
_EPOCH_MS = range(10**12, 10**13)


class Dates:
    """The times that it takes and gives are due times: dates with the offset added."""

    def __init__(self, kind: Kind, rules: WatchRules) -> None:
        timezone, self._shift, self._since = rules.timezone, rules.offset, rules.since
        if kind == "wall" and timezone is None:
            raise Unreadable("the column has no time zone, so give a timezone, such as UTC")
        self._kind = kind
        self._timezone = "UTC" if kind == "utc" else timezone
        #: The offsets that text has been seen to carry.
        self._offsets = {0} if kind in ("text", "any") else set()
        # A row is read twice before it fires, and many rows share a date.
        self._instant = lru_cache(maxsize=1024)(self._read)

    def due(self, value: Cell | None) -> int | None:
        """None if it is never due. Raises ValueError, with the cause, for what is no date."""
        date = self._instant(value)
        return None if date is None or date < (self._since or 0) else date + self._shift

    def _read(self, value: Cell | None) -> int | None:
        if isinstance(value, str):
            if len(value) > _MAX_LENGTH:
                raise ValueError(f"it has over {_MAX_LENGTH} characters")
            value = value.strip()
            if value.startswith(("0000-00-00", "infinity")) or is_zero_time(value):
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
        start, end = start - self._shift, end - self._shift
        spans: list[Span] = []
        if self._kind in ("number", "any"):
            spans += [Span(start, end + 1), Span(start // SECOND, end // SECOND + 1)]
        if self._kind != "number":
            for first, last in self._readings(start, end):
                if self._kind in ("wall", "utc"):
                    spans.append(Span(_spell(first), _spell(last + SECOND)))
                else:
                    spans += _text_spans(first, last)
        return spans

    def ends_of_past(self, now: int) -> list[Cell]:
        """For each usual way to write a date, a value just above those that have come."""
        now -= self._shift
        ends: list[Cell] = [now + 1, now // SECOND + 1] if self._kind in ("number", "any") else []
        if self._kind != "number":
            reading = _spell(zone_named(self._timezone or "UTC").wall(now) + SECOND)
            ends.append(reading)
            if self._kind in ("text", "any"):
                ends.append(_spell(now + SECOND).replace(" ", "T"))
        return ends

    def future(self, now: int) -> list[Span]:
        """For each usual way to write a date, the values of those still to come."""
        if self._since is not None:
            now = max(now, self._since + self._shift - SECOND)
        return [Span(end, None) for end in self.ends_of_past(now - SECOND)]

    def out_of_reach(self, until: int) -> list[Span]:
        """Values that are surely due after `until`, or before `since`, whatever their zone."""
        stretches: list[tuple[int | None, int | None]] = [(until - self._shift + 2 * DAY, None)]
        if self._since is not None:
            stretches.append((None, self._since - DAY))
        spans = []
        for first, last in stretches:
            if self._kind in ("number", "any"):
                low, high = first or _EPOCH_MS.start, last or _EPOCH_MS.stop
                spans += [
                    Span(max(low, _EPOCH_MS.start), high),
                    Span(low // SECOND, high // SECOND),
                ]
            if self._kind != "number":
                days = [None if end is None else _spell(end)[:10] for end in (first, last)]
                spans.append(
                    Span(days[0], days[1], None if self._kind in ("wall", "utc") else "____-__-__%")
                )
        return spans

    def _readings(self, start: int, end: int) -> set[tuple[int, int]]:
        """What clocks show over that time, in the column's zone and at each known offset."""
        readings = {(start + offset, end + offset) for offset in self._offsets}
        if self._timezone:
            zone = zone_named(self._timezone)
            least, most = sorted((zone.offset(start), zone.offset(end)))
            readings.add((start + least, end + most))
        return readings


def _from_epoch(number: float) -> int:
    for ms in (number * SECOND, number):
        if _EPOCH_MS.start <= ms < _EPOCH_MS.stop:
            return math.ceil(ms)
    raise ValueError("an epoch time has 10 digits (seconds) or 13 (milliseconds)")


def _spell(wall: int) -> str:
    return (EPOCH + wall * MILLISECOND).isoformat(" ", "seconds")


def _text_spans(first: int, last: int) -> Iterator[Span]:
    """Whole minutes, since text may leave out the seconds. A space and a T sort far apart."""
    for midnight in range(first - first % DAY, last + 1, DAY):
        day = _spell(midnight)[:10]
        minutes = (max(first - midnight, 0) // MINUTE, min(last - midnight, DAY - 1) // MINUTE + 1)
        low, high = (f"{minute // 60:02}:{minute % 60:02}" for minute in minutes)
        yield Span(day if first <= midnight else f"{day} {low}", f"{day} {high}")
        yield Span(f"{day}T{low}", f"{day}T{high}")
