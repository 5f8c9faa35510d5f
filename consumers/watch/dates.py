"""Converts a column's values to due times, and periods of time to ranges of its values."""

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
_UTC_OFFSET = re.compile(r":\d\d[.,\d]* ?([+-])(\d\d):?(\d\d)?(?![\d:])")
#: Of text, with any padding. A mark stores the value unchanged, and has room for this much.
_MAX_LENGTH = 255
#: More than all the zones of the world use.
_MAX_UTC_OFFSETS = 48
#: The years 2001 to 2286. That leaves out 253402300799 s, which often stands for "never".
_EPOCH_MS = range(10**12, 10**13)


class Dates:
    """Every time that it takes or gives is a due time: a date plus the watch's `offset`."""

    def __init__(self, kind: Kind, rules: WatchRules) -> None:
        timezone, self._offset, self._since = rules.timezone, rules.offset, rules.since
        if kind == "wall" and timezone is None:
            raise Unreadable("the column has no time zone, so give a timezone, such as UTC")
        self._kind = kind
        self._timezone = "UTC" if kind == "utc" else timezone
        #: The UTC offsets that have been seen in the text.
        self._utc_offsets = {0} if kind in ("text", "any") else set()
        # A row is read twice before it fires, and many rows share a date.
        self._instant = lru_cache(maxsize=1024)(self._read)

    def due(self, value: Cell | None) -> int | None:
        """None if it is never due. Raises ValueError, with the cause, for what is no date."""
        date = self._instant(value)
        return None if date is None or date < (self._since or 0) else date + self._offset

    def due_or_none(self, value: Cell | None) -> int | None:
        try:
            return self.due(value)
        except ValueError:
            return None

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
        if len(self._utc_offsets) < _MAX_UTC_OFFSETS and (found := _UTC_OFFSET.search(value)):
            sign, hours, minutes = found.groups("0")
            self._utc_offsets.add(int(sign + hours) * HOUR + int(sign + minutes) * MINUTE)
        return instant

    def spans(self, start: int, end: int) -> list[Span]:
        """Ranges that an index can serve, and that hold the values from `start` to `end`."""
        start, end = start - self._offset, end - self._offset
        spans: list[Span] = []
        if self._kind in ("number", "any"):
            spans += [Span(start, end + 1), Span(start // SECOND, end // SECOND + 1)]
        if self._kind != "number":
            for first, last in self._wall_periods(start, end):
                if self._kind in ("wall", "utc"):
                    spans.append(Span(_as_text(first), _as_text(last + SECOND)))
                else:
                    spans += _text_spans(first, last)
        return spans

    def ends_of_past(self, now: int) -> list[Cell]:
        """For each usual way to write a date, the value just after those that are due by `now`."""
        now -= self._offset
        ends: list[Cell] = [now + 1, now // SECOND + 1] if self._kind in ("number", "any") else []
        if self._kind != "number":
            ends.append(_as_text(zone_named(self._timezone or "UTC").wall(now) + SECOND))
            if self._kind in ("text", "any"):
                ends.append(_as_text(now + SECOND).replace(" ", "T"))
        return ends

    def not_due_by(self, until: int) -> list[Span]:
        """Values that are surely due after `until`, or before `since`, whatever their zone."""
        periods: list[tuple[int | None, int | None]] = [(until - self._offset + 2 * DAY, None)]
        if self._since is not None:
            periods.append((None, self._since - DAY))
        spans = []
        for first, last in periods:
            if self._kind in ("number", "any"):
                low, high = first or _EPOCH_MS.start, last or _EPOCH_MS.stop
                spans += [
                    Span(max(low, _EPOCH_MS.start), high),
                    Span(low // SECOND, high // SECOND),
                ]
            if self._kind != "number":
                days = [None if end is None else _as_text(end)[:10] for end in (first, last)]
                spans.append(
                    Span(days[0], days[1], None if self._kind in ("wall", "utc") else "____-__-__%")
                )
        return spans

    def _wall_periods(self, start: int, end: int) -> set[tuple[int, int]]:
        """The first and last wall time of a period, in the column's zone and at each UTC offset."""
        periods = {(start + offset, end + offset) for offset in self._utc_offsets}
        if self._timezone:
            zone = zone_named(self._timezone)
            least, most = sorted((zone.offset(start), zone.offset(end)))
            periods.add((start + least, end + most))
        return periods


def _from_epoch(number: float) -> int:
    for ms in (number * SECOND, number):
        if _EPOCH_MS.start <= ms < _EPOCH_MS.stop:
            return math.ceil(ms)
    raise ValueError("an epoch time has 10 digits (seconds) or 13 (milliseconds)")


def _as_text(wall: int) -> str:
    return (EPOCH + wall * MILLISECOND).isoformat(" ", "seconds")


def _text_spans(first: int, last: int) -> Iterator[Span]:
    """Two spans for each day, as a space or a T may follow the date, and those sort far apart.

    They cover whole minutes, since text may leave out the seconds.
    """
    for midnight in range(first - first % DAY, last + 1, DAY):
        day = _as_text(midnight)[:10]
        minutes = (max(first - midnight, 0) // MINUTE, min(last - midnight, DAY - 1) // MINUTE + 1)
        low, high = (f"{minute // 60:02}:{minute % 60:02}" for minute in minutes)
        yield Span(day if first <= midnight else f"{day} {low}", f"{day} {high}")
        yield Span(f"{day}T{low}", f"{day}T{high}")
